defmodule Loadnorm.NodeStartTest do
  # Loadnorm.Node in other VMs, where it starts distribution or cannot start.
  use ExUnit.Case, async: true

  import Loadnorm.Test.Samples

  alias Loadnorm.Test.{Program, Topics}

  @moduletag :program
  @moduletag :capture_log

  @tag :tmp_dir
  test "a restart that fails logs its cause before the VM halts", %{tmp_dir: folder} do
    config = write!(folder, "config.ini", "")

    {vm, _os_pid} =
      Program.start_vm("""
      Process.flag(:trap_exit, true)
      child = {Loadnorm.Node, config: #{inspect(config)}, name: #{inspect(Program.unique_node())}}
      {:ok, supervisor} = Supervisor.start_link([child], strategy: :one_for_one)
      [{_id, server, _type, _modules}] = Supervisor.which_children(supervisor)
      File.rm!(#{inspect(config)})
      Loadnorm.Test.Program.signal(Loadnorm.Node.os_pid(server), "KILL")
      receive do: ({:EXIT, ^supervisor, _reason} -> System.halt(1))
      """)

    assert Program.await_line(vm, "Loadnorm.Node cannot start") =~ "config.ini: No such file"
  end

  @tag :tmp_dir
  test "the C node's lines reach Logger at their own levels", %{tmp_dir: folder} do
    Topics.configure(folder)

    {vm, _os_pid} =
      Program.start_vm("""
      name = #{inspect(Program.unique_node())}
      config = #{inspect(Path.join(folder, "config.ini"))}
      {:ok, _server} = Loadnorm.Node.start_link(config: config, name: name, metrics: "127.0.0.1:0")
      Enum.take(Loadnorm.subscribe(name, "p"), 1)
      """)

    assert Program.await_line(vm, "metrics") =~ ~r/\[info\] +loadnorm: /
    assert Program.await_line(vm, "waiting for the file") =~ ~r/\[warning\] +loadnorm: /
  end

  test "the errors name what in a VM's distribution keeps it from the node" do
    node = Program.unique_node()
    start_supervised!({Loadnorm.Node, name: node})
    # Bound but not listening, so the port is ours and refuses connections.
    {:ok, socket} = :socket.open(:inet, :stream)
    :ok = :socket.bind(socket, %{family: :inet, addr: :loopback, port: 0})
    {:ok, %{port: unused}} = :socket.sockname(socket)

    vms =
      for {flags, cause} <- [
            {"-proto_dist inet_tls", "-proto_dist inet_tls, and a C node speaks only plain TCP"},
            {"-proto_dist inet6_tcp",
             "-proto_dist inet6_tcp, and a C node speaks only plain TCP"},
            {"-erl_epmd_port #{unused}",
             "-erl_epmd_port #{unused}, so it looks for every node on that port"}
          ] do
        code = """
        Process.flag(:trap_exit, true)
        Logger.configure(level: :none)
        {:error, start} = Loadnorm.Node.start_link(name: #{inspect(Program.unique_node())})
        {:error, call} = Loadnorm.parse("", via: {:node, #{inspect(node)}})
        IO.puts("start: \#{start.message}\ncall: \#{call.message}")
        """

        ebin = Application.app_dir(:loadnorm, "ebin")
        {vm, _os_pid} = Program.start("elixir", ["--erl", flags, "-pa", ebin, "-e", code])
        {vm, cause}
      end

    for {vm, cause} <- vms,
        line <- [~r/^start: /, ~r/^call: /],
        do: assert(Program.await_line(vm, line) =~ cause)

    assert {:error, error} = Loadnorm.parse("", via: {:node, Program.unique_node()})
    assert error.message =~ "the epmd port #{System.get_env("ERL_EPMD_PORT", "4369")}"
  end

  test "a VM that is not distributed follows a long name" do
    {vm, _os_pid} =
      Program.start_vm("""
      node = :"long_\#{System.pid()}@127.0.0.1"
      {:error, error} = Loadnorm.parse("", via: {:node, node})
      IO.puts(error.message)
      {:ok, _} = Loadnorm.Node.start_link(name: node)
      IO.puts(Loadnorm.parse!(#{inspect(deletion())}, via: {:node, node}).type)
      """)

    Program.await_line(vm, "this VM is not distributed")
    Program.await_line(vm, ~r/^delete_asset$/)
  end
end
