defmodule Loadnorm.SyncTest do
  # A kill cannot show a missing sync, so these watch the system calls themselves.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.{Json, Program, Rules}

  @moduletag :tmp_dir
  @strace ~w(-f -y -s 0 -e trace=write,fdatasync,fsync -o trace)

  # Each is `{:write | :sync, file}`, with the file's path from the data folder on.
  defp calls(folder) do
    pattern = ~r/ (write|fdatasync|fsync)\(\d+<(?:[^>]*\/data\/?([^>]*)|(socket)[^>]*)>/

    for [_, call | names] <- Regex.scan(pattern, File.read!(Path.join(folder, "trace"))),
        do: {if(call == "write", do: :write, else: :sync), List.last(names) || ""}
  end

  defp trace(folder, arguments) do
    result = Program.shell("strace #{Enum.join(@strace, " ")} loadnorm #{arguments}", folder)
    assert result.status in [0, 1], result.err
    calls(folder)
  end

  # Whenever `promise` is written, each of the files was written before and has been synced since.
  defp assert_synced_before(calls, promise, files) do
    {unsynced, covered} =
      Enum.reduce(calls, {MapSet.new(), []}, fn
        {:write, ^promise}, {unsynced, _covered} ->
          assert Enum.filter(files, &(&1 in unsynced)) == []
          {MapSet.put(unsynced, promise), files}

        {:write, file}, {unsynced, covered} ->
          {MapSet.put(unsynced, file), List.delete(covered, file)}

        {:sync, file}, {unsynced, covered} ->
          {MapSet.delete(unsynced, file), covered}
      end)

    for file <- files, do: assert({:write, file} in calls)
    assert covered == files, "#{promise} was not written after all of #{inspect(files)}"
    assert promise == "socket" or promise not in unsynced
  end

  test "run stores a position only after all that it stands for", %{tmp_dir: folder} do
    configure(folder, "big_delay_policy = discard\nrouter = r\n")
    rule = Rules.group("g", [Rules.property("timestamp", 500_000)], topic: "out")
    append(folder, "r.control", [Json.encode(rule)])
    append(folder, "in", [deletion(500_000), "[]" | List.duplicate(deletion(1_000_000), 20_000)])
    append(folder, "in", [deletion(1)])
    calls = trace(folder, "run --once")

    outputs = for topic <- ~w(p.normalized p.errors p.jitter out), do: topic <> ".jsonl"
    assert_synced_before(calls, "positions/p/run", outputs)
    assert_synced_before(calls, "positions/r/control", ["r.events.jsonl"])

    {before_results, rest} = Enum.split_while(calls, &(&1 != {:write, "p.normalized.jsonl"}))
    assert {:sync, "positions/p/journal"} in before_results
    # Or a power cut could take the files themselves, or records that the position has passed.
    assert {:sync, ""} in before_results and {:sync, "positions/p"} in before_results
    assert {:sync, "in.jsonl"} in Enum.take_while(rest, &(&1 != {:write, "positions/p/run"}))
  end

  test "replay uses up a letter only once its message is durable", %{tmp_dir: folder} do
    configure(folder, "unknown_fields = reject\n")
    append(folder, "in", [deletion(1, ~s(,"x":1))])
    assert %{status: 1} = loadnorm(folder, "run --once")
    configure(folder)
    assert_synced_before(trace(folder, "replay p"), "positions/p/replay", ["in.jsonl"])
  end

  test "publish and ack answer only once they are durable", %{tmp_dir: folder} do
    configure(folder)
    node = Program.unique_node()
    start_supervised!({Loadnorm.Node, name: Program.unique_node()})
    script = ~s(cd "$0"; exec strace #{Enum.join(@strace, " ")} "$1" node --supervised --name $2)
    arguments = ["-c", script, folder, Loadnorm.Program.path(), "#{node}"]
    {port, _os_pid} = Program.start("sh", arguments, LOADNORM_COOKIE: Node.get_cookie())
    Program.await_line(port, "is ready")

    assert Loadnorm.publish(node, "in", [deletion()]) == :ok
    [batch] = Enum.to_list(Loadnorm.subscribe(node, "p", group: "g", follow: false))
    assert Loadnorm.ack(batch) == :ok
    Port.command(port, "\n")
    assert Program.await_exit(port) == 0
    assert_synced_before(calls(folder), "socket", ["in.jsonl", "positions/p/@g"])
  end
end
