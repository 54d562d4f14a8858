defmodule Loadnorm.Test.Program do
  @moduledoc false
  # Runs `loadnorm` as a user would, and watches OS processes.

  import ExUnit.Assertions

  @doc "Runs a shell line, in which `loadnorm` is the program under test, in `folder`."
  def shell(line, folder) do
    path = Path.dirname(Loadnorm.Program.path()) <> ":" <> System.get_env("PATH")
    script = "{ #{line}\n} < /dev/null 2> .stderr"
    {out, status} = System.cmd("sh", ["-c", script], cd: folder, env: [{"PATH", path}])
    %{out: out, err: File.read!(Path.join(folder, ".stderr")), status: status}
  end

  @doc "The terms in output that has a four-byte length before each."
  def terms(frames),
    do: for(<<size::32, term::binary-size(size) <- frames>>, do: :erlang.binary_to_term(term))

  @doc "Starts a program whose output arrives as lines, and which is killed after the test."
  def start(executable, arguments, env \\ []) do
    env = for {name, value} <- env, do: {~c"#{name}", value && ~c"#{value}"}
    options = [:binary, :exit_status, :stderr_to_stdout, line: 4096, args: arguments, env: env]
    port = Port.open({:spawn_executable, System.find_executable(executable)}, options)
    {:os_pid, os_pid} = Port.info(port, :os_pid)
    ExUnit.Callbacks.on_exit(fn -> if running?(os_pid), do: signal(os_pid, "KILL") end)
    {port, os_pid}
  end

  def await_line(port, pattern) do
    assert_receive {^port, {:data, {:eol, line}}}, 20_000
    if line =~ pattern, do: line, else: await_line(port, pattern)
  end

  def signal(os_pid, name),
    do: System.cmd("sh", ["-c", "kill -#{name} #{os_pid}"], stderr_to_stdout: true)

  def await_exit(port) do
    assert_receive {^port, {:exit_status, status}}, 20_000
    status
  end

  @doc "Sends a program from `start/3` a signal, and returns its exit status."
  def stop({port, os_pid}, name \\ "TERM") do
    signal(os_pid, name)
    await_exit(port)
  end

  def resident_kib(os_pid) do
    [_, kib] = Regex.run(~r/VmRSS:\s+(\d+)/, File.read!("/proc/#{os_pid}/status"))
    String.to_integer(kib)
  end

  @doc "The status and the body of a page that a program serves on loopback."
  def get(port, path) do
    {:ok, socket} = :gen_tcp.connect({127, 0, 0, 1}, port, [:binary, active: false])
    :ok = :gen_tcp.send(socket, "GET #{path} HTTP/1.0\r\n\r\n")
    chunks = Stream.repeatedly(fn -> :gen_tcp.recv(socket, 0, 20_000) end)
    response = for {:ok, bytes} <- Enum.take_while(chunks, &match?({:ok, _}, &1)), do: bytes
    [_, status, body] = Regex.run(~r/\AHTTP\S+ (\d+).*?\r\n\r\n(.*)/s, Enum.join(response))
    {String.to_integer(status), body}
  end

  @doc "Waits until a program from `start/3` says on which port it serves its metrics."
  def metrics_port({port, _os_pid}) do
    [_, number] = Regex.run(~r/:(\d+)\/metrics/, await_line(port, "metrics are at"))
    String.to_integer(number)
  end

  def running?(os_pid) do
    case File.read("/proc/#{os_pid}/stat") do
      {:ok, stat} -> not (stat =~ ") Z ")
      {:error, _gone} -> false
    end
  end

  @doc "For a state that sends no message, such as the end of a process that is not our child."
  def await(condition), do: await(condition, System.monotonic_time(:millisecond))

  # The pauses grow, since many a condition starts a program, which takes time from the other tests.
  defp await(condition, started_at) do
    waited = System.monotonic_time(:millisecond) - started_at

    cond do
      condition.() ->
        :ok

      waited > 30_000 ->
        flunk("the condition never held")

      true ->
        Process.sleep(min(5 + div(waited, 10), 100))
        await(condition, started_at)
    end
  end

  @doc "Starts another VM that runs `code` with Loadnorm on its path."
  def start_vm(code) do
    program = "Application.put_env(:loadnorm, :program, #{inspect(Loadnorm.Program.path())})"
    code = "{:ok, _} = Application.ensure_all_started(:loadnorm); #{code}"
    start("elixir", ["-pa", Application.app_dir(:loadnorm, "ebin"), "-e", program, "-e", code])
  end

  def free_port do
    {:ok, socket} = :gen_tcp.listen(0, ip: :loopback)
    {:ok, port} = :inet.port(socket)
    :gen_tcp.close(socket)
    port
  end

  def unique_node, do: :"loadnorm_#{System.pid()}_#{System.unique_integer([:positive])}@localhost"
end
