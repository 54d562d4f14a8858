defmodule Loadnorm.NodeProgramTest do
  # `loadnorm node` started by hand, each time with an epmd of its own, and peers that misbehave.
  use ExUnit.Case

  import Loadnorm.Test.Samples

  alias Loadnorm.Error
  alias Loadnorm.Test.{Program, RawPeer}

  @moduletag :program
  @moduletag :tmp_dir

  @parse {:parse, nil, deletion()}

  setup %{tmp_dir: folder} do
    epmd_port = Program.free_port()
    %{epmd_port: epmd_port, env: [ERL_EPMD_PORT: epmd_port, HOME: folder, XDG_CONFIG_HOME: false]}
  end

  defp epmd(context, argument),
    do: System.cmd("epmd", ["-port", "#{context.epmd_port}", argument], stderr_to_stdout: true)

  defp start_epmd(context) do
    {_port, os_pid} = Program.start("epmd", ~w(-address 127.0.0.1 -port #{context.epmd_port}))
    Program.await(fn -> match?({_, 0}, epmd(context, "-names")) end)
    os_pid
  end

  defp launch(context, arguments \\ [], env \\ [LOADNORM_COOKIE: "secret"]),
    do: Program.start(Loadnorm.Program.path(), ["node" | arguments], context.env ++ env)

  defp await_ready({port, os_pid}) do
    line = Program.await_line(port, "loadnorm: node loadnorm@localhost is ready on 127.0.0.1:")

    %{
      port: port,
      os_pid: os_pid,
      tcp: line |> String.split(":") |> List.last() |> String.to_integer()
    }
  end

  defp start_node(context) do
    start_epmd(context)
    context |> launch() |> await_ready()
  end

  defp connect(node, cookie \\ "secret") do
    {:ok, socket} = RawPeer.connect(node.tcp, cookie)
    socket
  end

  defp assert_serves(socket) do
    :ok = :gen_tcp.send(socket, RawPeer.call(:tag, @parse))
    assert {:tag, {:ok, %{type: :delete_asset}}} = RawPeer.next_reply(socket)
  end

  # The addresses, in the kernel's spelling, on which something listens at a TCP port.
  defp listeners(port) do
    hex = Base.encode16(<<port::16>>)

    for [_, address] <- Regex.scan(~r/ (\w{8}):#{hex} \w+:\w+ 0A /, File.read!("/proc/net/tcp")),
        do: address
  end

  test "silent, stalled, deaf and dead peers delay no one", context do
    node = start_node(context)
    silent = for _ <- 1..300, do: RawPeer.open(node.tcp)
    stalled = connect(node)
    <<first_part::binary-size(50), last_part::binary>> = RawPeer.call(:stalled, @parse)
    :ok = :gen_tcp.send(stalled, first_part)

    flood = RawPeer.call(:flood, {:parse_many, nil, List.duplicate(deletion(), 100_000)})
    [deaf, dead] = for _ <- 1..2, do: connect(node)
    for socket <- [deaf, dead], do: :ok = :gen_tcp.send(socket, flood)
    :inet.setopts(dead, linger: {true, 0})
    :gen_tcp.close(dead)

    assert_serves(connect(node))
    assert :gen_tcp.recv(hd(silent), 0, 5000) == {:error, :closed}
    :ok = :gen_tcp.send(stalled, last_part)
    assert {:stalled, {:ok, _message}} = RawPeer.next_reply(stalled)
    assert {:flood, [_ | _]} = RawPeer.next_reply(deaf)
  end

  test "connections and handshakes are bounded", context do
    node = start_node(context)
    descriptors = fn -> File.ls!("/proc/#{node.os_pid}/fd") end
    idle = length(descriptors.())
    [oldest | silent] = for _ <- 1..257, do: RawPeer.open(node.tcp)
    assert :gen_tcp.recv(oldest, 0, 5000) == {:error, :closed}
    Enum.each(silent, &:gen_tcp.close/1)
    Program.await(fn -> length(descriptors.()) <= idle end)

    [first | _] = for _ <- 1..900, do: elem({:ok, _} = RawPeer.connect(node.tcp, "secret"), 1)
    assert :gen_tcp.recv(RawPeer.open(node.tcp), 0, 5000) == {:error, :closed}
    :ok = :gen_tcp.send(first, RawPeer.call(:tag, @parse))
    assert {:tag, {:ok, _message}} = RawPeer.next_reply(first)
  end

  test "frames that make no sense are passed over", context do
    socket = context |> start_node() |> connect()
    whole = IO.iodata_to_binary(RawPeer.call_bytes(:cut, @parse))
    link = [?p, :erlang.term_to_binary({1, self(), self()})]
    cuts = for size <- 1..(byte_size(whole) - 1), do: binary_part(whole, 0, size)

    :ok =
      :gen_tcp.send(
        socket,
        Enum.map(["junk", link | cuts] ++ [RawPeer.call_bytes(:last, @parse)], &RawPeer.frame/1)
      )

    replies = Stream.repeatedly(fn -> RawPeer.next_reply(socket) end)
    refusals = Enum.take_while(replies, &(not match?({:last, {:ok, _}}, &1)))
    assert [:bad_request] = Enum.uniq(for {:cut, {:error, error}} <- refusals, do: error.code)
  end

  test "a frame that claims 4 GB is refused from its start", context do
    socket = context |> start_node() |> connect()

    :ok =
      :gen_tcp.send(socket, [
        <<0xFFFFFFFF::32>>,
        RawPeer.call_bytes(:tag, {:parse, nil, of_size(5000)})
      ])

    assert {:tag, {:error, %Error{code: :too_large}}} = RawPeer.next_reply(socket)
  end

  test "ticks are answered, and sent unasked during a long request", context do
    node = start_node(context)
    idle = connect(node)

    for _ <- 1..3 do
      :ok = :gen_tcp.send(idle, <<0::32>>)
      assert RawPeer.next(idle) == :tick
    end

    busy = connect(node)
    :ok = :gen_tcp.send(busy, RawPeer.call(:tag, {:parse_many, nil, List.duplicate([], 20_000)}))
    assert RawPeer.next(busy) == :tick
    assert {:tag, [_ | _]} = RawPeer.next_reply(busy)
  end

  test "SIGTERM finishes the calls in hand, one that is still arriving too", context do
    node = start_node(context)
    socket = connect(node)
    assert_serves(socket)
    <<first_part::binary-size(50), last_part::binary>> = RawPeer.call(101, @parse)

    Program.signal(node.os_pid, "STOP")
    :ok = :gen_tcp.send(socket, [Enum.map(1..100, &RawPeer.call(&1, @parse)), first_part])
    Program.signal(node.os_pid, "TERM")
    Program.signal(node.os_pid, "CONT")
    Program.await(fn -> listeners(node.tcp) == [] end)
    :ok = :gen_tcp.send(socket, last_part)

    for tag <- 1..101, do: assert({^tag, {:ok, _message}} = RawPeer.next_reply(socket))
    assert RawPeer.next_reply(socket) == :closed
    port = node.port
    assert_receive {^port, {:exit_status, 0}}
  end

  test "it starts an epmd on loopback when none runs, and says so", context do
    {port, os_pid} = launch(context)
    on_exit(fn -> Program.await(fn -> match?({"Killed" <> _, 0}, epmd(context, "-kill")) end) end)
    Program.await_line(port, "started epmd on loopback only")
    node = await_ready({port, os_pid})
    assert {listeners(context.epmd_port), listeners(node.tcp)} == {["0100007F"], ["0100007F"]}
    Program.signal(os_pid, "TERM")
    assert_receive {^port, {:exit_status, 0}}
  end

  test "it registers again when epmd restarts", context do
    first_epmd = start_epmd(context)
    node = context |> launch() |> await_ready()
    socket = connect(node)
    Program.signal(first_epmd, "KILL")
    Program.await_line(node.port, "lost epmd")
    assert_serves(socket)

    start_epmd(context)
    Program.await_line(node.port, "registered with epmd again")
    assert elem(epmd(context, "-names"), 0) =~ "name loadnorm at port #{node.tcp}"
    Program.signal(node.os_pid, "KILL")
  end

  test "the cookie is the variable, else the config's file, else the user's", context do
    start_epmd(context)
    {port, _os_pid} = launch(context, [], [])
    Program.await_line(port, "the node has no cookie")
    assert_receive {^port, {:exit_status, 2}}

    write!(context.tmp_dir, ".erlang.cookie", "user")
    write!(context.tmp_dir, "cookie", "file\r\n")
    config = write!(context.tmp_dir, "config.ini", "[loadnorm.node]\ncookie_file = cookie\n")

    for {cookie, arguments, env} <- [
          {"variable", ["-c", config], [LOADNORM_COOKIE: "variable"]},
          {"file", ["-c", config], []},
          {"user", [], []}
        ] do
      %{port: port} = node = context |> launch(arguments, env) |> await_ready()
      assert RawPeer.connect(node.tcp, "wrong") == {:error, :closed}

      assert Program.await_line(port, "refused a connection") =~
               "raw@localhost failed the handshake"

      socket = connect(node, cookie)
      assert_serves(socket)
      :gen_tcp.close(socket)
      Program.signal(node.os_pid, "INT")
      assert_receive {^port, {:exit_status, 0}}
    end
  end

  test "the config may set the address and the port", context do
    start_epmd(context)
    tcp = Program.free_port()

    config =
      write!(
        context.tmp_dir,
        "config.ini",
        "[loadnorm.node]\nlisten = 127.0.0.2\nport = #{tcp}\n"
      )

    {first, _os_pid} = launch(context, ["-c", config])
    Program.await_line(first, "is ready on 127.0.0.2:#{tcp}")
    assert listeners(tcp) == ["0200007F"]

    {second, _os_pid} = launch(context, ["-c", config, "--name", "second@localhost"])
    Program.await_line(second, "cannot listen on 127.0.0.2:#{tcp}: Address already in use")
  end
end
