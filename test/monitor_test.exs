defmodule Loadnorm.MonitorTest do
  # Monitors on a subscription's source, which is a process of the C node.
  use ExUnit.Case

  import Loadnorm.Test.Samples

  alias Loadnorm.Test.Program

  @moduletag :program
  @moduletag :tmp_dir

  setup %{tmp_dir: folder} do
    File.mkdir_p!(Path.join(folder, "data"))
    write!(folder, "data/in.jsonl", [deletion(), "\n"])
    config = write!(folder, "config.ini", "[pipelines.p]\ninput = in\ndefinition = load_topic\n")
    node = Program.unique_node()
    child = {Loadnorm.Node, config: config, name: node}
    start_supervised!(child)
    %{node: node, child: child}
  end

  defp subscribe(node, options \\ []) do
    {:ok, source} = GenServer.call({:loadnorm, node}, {:subscribe, "p", options})
    source
  end

  test "each fires after the last message, and at once for a source that has ended", %{node: node} do
    {source, other} = {subscribe(node, follow: false), subscribe(node)}
    [first, dropped, last] = for _ <- 1..3, do: Process.monitor(source)
    Process.monitor(other)
    Process.demonitor(dropped)
    send(source, {:demand, 5})

    for monitor <- [first, last],
        do: assert_receive({:DOWN, ^monitor, :process, ^source, :normal})

    assert_received {:loadnorm, ^source, :end}

    late = Process.monitor(source)
    assert_receive {:DOWN, ^late, :process, ^source, :noproc}
    refute_received {:DOWN, _monitor, :process, _pid, _reason}
  end

  test "another VM's fires when the source is cancelled, and not before", %{node: node} do
    source = subscribe(node)

    {vm, _os_pid} =
      Program.start_vm("""
      {:ok, _} = :net_kernel.start(:watcher@localhost, %{name_domain: :shortnames, dist_listen: false})
      source = :erlang.binary_to_term(#{inspect(:erlang.term_to_binary(source), limit: :infinity)})
      monitor = Process.monitor(source)
      {:ok, _status} = Loadnorm.status(node(source))
      IO.puts("watching")
      receive do: ({:DOWN, ^monitor, :process, _source, reason} -> IO.puts("down: \#{reason}"))
      """)

    Program.await_line(vm, "watching")
    send(source, :cancel)
    assert Program.await_line(vm, "down") == "down: normal"
  end

  test "a source of the node's earlier run is not taken for a new one", %{node: node} = context do
    Process.flag(:trap_exit, true)
    old = subscribe(node)
    monitor = Process.monitor(old)
    stop_supervised!(node)
    assert_receive {:DOWN, ^monitor, :process, ^old, _reason}

    start_supervised!(context.child)
    new = subscribe(node)
    monitor = Process.monitor(old)
    assert_receive {:DOWN, ^monitor, :process, ^old, :noproc}
    send(old, :cancel)
    send(new, {:demand, 1})
    assert_receive {:loadnorm, ^new, {:batch, _batch}}
  end
end
