defmodule Loadnorm.NodeTest do
  # Loadnorm.Node, and the C node as a VM sees it.
  use ExUnit.Case

  import Loadnorm.Test.Samples

  alias Loadnorm.Error
  alias Loadnorm.Test.Program

  @moduletag :program
  @moduletag :capture_log

  setup do
    node = Program.unique_node()
    server = start_supervised!({Loadnorm.Node, config: altworx_config(), name: node})
    %{node: node, server: server, os_pid: Loadnorm.Node.os_pid(server), via: [via: {:node, node}]}
  end

  test "a caller needs none of our code", %{node: node} do
    assert Node.ping(node) == :pong
    assert node in Node.list(:hidden)

    assert {:ok, %{__struct__: Toolbox.Message, type: :delete_asset}} =
             GenServer.call({:loadnorm, node}, {:parse, altworx_pipeline(), deletion()})

    assert [{:ok, %Loadnorm.Message{}}, {:error, %Error{code: :invalid_json}}] =
             GenServer.call({:loadnorm, node}, {:parse_many, nil, [deletion(), "{"]}, :infinity)
  end

  test "stray messages and wrong calls leave the connection up", %{node: node} do
    Node.monitor(node, true)
    send({:loadnorm, node}, :hello)
    send({:loadnorm, node}, {:"$gen_call", {:no_pid, :tag}, {:parse, nil, ""}})
    GenServer.cast({:loadnorm, node}, {:parse, nil, ""})

    for {name, request} <- [loadnorm: :hello, loadnorm: {:frame, 1}, other: {:parse, nil, ""}] do
      assert {:error, %Error{code: :bad_request}} = GenServer.call({name, node}, request)
    end

    huge = :binary.copy(" ", 256 * 1024 * 1024)

    assert {:error, %Error{code: :too_large}} =
             GenServer.call({:loadnorm, node}, {:parse, nil, huge}, 60_000)

    assert {:error, %Error{code: :too_large}} = Loadnorm.parse(huge, via: {:node, node})
    assert {:ok, _message} = Loadnorm.parse(deletion(), via: {:node, node})
    refute_received {:nodedown, _node}
  end

  test "a reply after the timeout reaches nobody", context do
    Program.signal(context.os_pid, "STOP")
    results = Loadnorm.parse_many(List.duplicate(deletion(), 1000), [timeout: 20] ++ context.via)
    assert [{:error, %Error{code: :unavailable}}] = Enum.uniq(results)

    # These fill the connection, which suspends whoever sends on it next.
    for _ <- 1..4 do
      assert {:error, %Error{code: :unavailable}} =
               Loadnorm.parse(of_size(10_000_000), [timeout: 20] ++ context.via)
    end

    Program.signal(context.os_pid, "CONT")
    assert {:ok, %{timestamp: 2}} = Loadnorm.parse(deletion(2), context.via)
    refute_received _anything
  end

  test "a lost node is unavailable until its supervisor has restarted it", context do
    Program.signal(context.os_pid, "STOP")
    {caller, server} = {Task.async(Loadnorm, :parse, [deletion(), context.via]), context.server}
    Program.await(fn -> Process.info(caller.pid, :status) == {:status, :waiting} end)
    monitor = Process.monitor(server)
    Program.signal(context.os_pid, "KILL")

    assert {:error, %Error{code: :unavailable}} = Task.await(caller)
    assert_receive {:DOWN, ^monitor, _, _, {:program_ended, _reason}}
    Program.await(fn -> match?({:ok, _}, Loadnorm.parse(deletion(), context.via)) end)
  end

  test "stopping the server ends the C node and frees its name", context do
    stop_supervised!(context.node)
    refute Program.running?(context.os_pid)

    assert Loadnorm.Node.name(start_supervised!({Loadnorm.Node, name: context.node})) ==
             context.node
  end

  @tag :tmp_dir
  test "the name may come from the config", %{tmp_dir: folder} do
    node = Program.unique_node()
    config = write!(folder, "config.ini", "[loadnorm.node]\nname = #{node}\n")
    assert Loadnorm.Node.name(start_supervised!({Loadnorm.Node, config: config})) == node
  end

  test "it says why it cannot start", %{node: node} do
    Process.flag(:trap_exit, true)

    for {opts, cause} <- [
          {[name: node], "another node on this machine has it"},
          {[config: "missing.ini"], "missing.ini: No such file"},
          {[name: :nameless], "NAME@HOST"},
          {[name: :"long_#{System.pid()}@127.0.0.1"], "both hosts must have a dot, or neither"}
        ] do
      assert {:error, %Error{message: message}} = Loadnorm.Node.start_link(opts)
      assert message =~ cause
    end
  end

  test "several VMs with the shortest tick time stay connected, loaded and idle", %{node: node} do
    vms =
      for index <- 1..3 do
        {vm, _os_pid} =
          Program.start_vm("""
          Application.put_env(:kernel, :net_ticktime, 1)
          options = %{name_domain: :shortnames, dist_listen: false}
          {:ok, _} = :net_kernel.start(:"vm#{index}@localhost", options)
          node = #{inspect(node)}
          true = Node.connect(node) and Node.monitor(node, true)
          raws = List.duplicate(#{inspect(deletion(index))}, 100_000)
          [{:ok, message}] = Enum.uniq(Loadnorm.parse_many(raws, via: {:node, node}))

          receive do
            {:nodedown, _} -> IO.puts("outcome: dropped")
          after
            2000 -> IO.puts("outcome: \#{message.timestamp}")
          end
          """)

        vm
      end

    assert Enum.map(vms, &Program.await_line(&1, "outcome")) == [
             "outcome: 1",
             "outcome: 2",
             "outcome: 3"
           ]
  end
end
