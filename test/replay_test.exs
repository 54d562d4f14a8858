defmodule Loadnorm.ReplayTest do
  # `loadnorm replay` on file topics.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.Program

  @moduletag :program
  @moduletag :tmp_dir

  @strict "unknown_fields = reject\n"

  defp extra(timestamp), do: deletion(timestamp, ~s(,"extra":1))

  defp reject(folder, lines, more \\ "") do
    configure(folder, @strict <> more)
    append(folder, "in", lines)
    assert %{status: 1} = loadnorm(folder, "run --once")
  end

  test "recovers what now passes beside a live run, once, and keeps the rest", %{tmp_dir: folder} do
    old = now() - 3 * 24 * 3_600_000

    reject(folder, [extra(old), ~s({"load_topic_message":"1","timestamp":2,"asset_id":"/a"}), "{"])

    letters = bytes(folder, "p.errors")
    assert %{status: 1, err: err} = loadnorm(folder, "replay p")
    assert err =~ "p: 0 appended to in, 0 sent again, 3 still dead"

    configure(folder)
    run = start(folder, ["run"])
    assert %{status: 1, err: err} = loadnorm(folder, "replay --dry-run p")
    assert err =~ "1 would be appended to in" and err =~ "is 3 days old"
    assert {bytes(folder, "p.errors"), timestamps(folder)} == {letters, []}

    assert %{status: 1, err: err} = loadnorm(folder, "replay p")
    assert err =~ "1 appended to in, 0 sent again, 2 still dead"
    await_lines(folder, "p.normalized", 1)
    assert Program.stop(run) == 0

    configure(folder, "default_type = delete_asset\n")
    assert loadnorm(folder, "replay p").err =~ "1 appended to in, 0 sent again, 1 still dead"
    assert loadnorm(folder, "replay p").err =~ "0 appended to in, 0 sent again, 1 still dead"
    assert %{status: 0} = loadnorm(folder, "run --once")
    assert timestamps(folder) == [old, 2]
    assert %{"payload" => "{", "replayed" => true} = List.last(read(folder, "p.errors"))
  end

  test "takes corrected letters from a file, however they are laid out", %{tmp_dir: folder} do
    reject(folder, ["{"])
    payload = inspect(String.replace(deletion(8), ",", ",\r\n"))

    write!(
      folder,
      "fixed.json",
      "\uFEFF[{\r\n\"payload\": #{payload}},\n{\"payload\": \"[]\"}, 7]"
    )

    assert %{status: 1, err: err} = loadnorm(folder, "replay --from fixed.json p")
    assert err =~ "fixed.json:3: Expected a JSON object, found an array."
    assert err =~ "1 appended to in, 0 sent again, 2 still dead"
    assert %{status: 0} = loadnorm(folder, "run --once")
    assert timestamps(folder) == [8]
    assert length(read(folder, "p.errors")) == 1
  end

  test "a letter cannot name any destination but the pipeline's own", %{tmp_dir: folder} do
    configure(folder)
    letter = &~s({"payload":"{}","stage":"deliver","destination":"#{&1}"}\n)
    write!(folder, "letters", Enum.map(["../out", "in", "p.normalized"], letter))
    assert %{status: 1, err: err} = loadnorm(folder, "replay --from letters p")
    assert err =~ "0 appended to in, 1 sent again, 2 still dead"
    assert File.ls!(Path.join(folder, "data")) == ["p.normalized.jsonl"]
  end

  test "an envelope goes back as one, with its key and receive time", %{tmp_dir: folder} do
    line = ~s({"ts":44,"key_base64":"/w==","headers":["a","b"],"payload":#{inspect(extra(1))}})
    reject(folder, [line], "input_format = envelope\n")
    configure(folder, "input_format = envelope\n")
    assert %{status: 0} = loadnorm(folder, "replay p")
    assert [original, again] = read(folder, "in")
    assert Map.take(again, Map.keys(original)) == original
  end

  test "in a shared errors topic each pipeline replays its own", %{tmp_dir: folder} do
    other = "[pipelines.q]\ninput = other\ndefinition = load_topic\nerrors = p.errors\n"
    append(folder, "other", [extra(2)])

    reject(
      folder,
      [extra(1), of_size(300)],
      other <> @strict <> "[loadnorm]\nmax_message_bytes = 200\n"
    )

    configure(folder, other)
    assert loadnorm(folder, "replay p").err =~ "1 appended to in, 0 sent again, 1 still dead"
    assert loadnorm(folder, "replay q").err =~ "1 appended to other, 0 sent again, 0 still dead"
    assert loadnorm(folder, "replay p").err =~ "0 appended to in, 0 sent again, 1 still dead"
  end

  test "an errors file that was edited names the reset that it needs", %{tmp_dir: folder} do
    reject(folder, [extra(1)])
    configure(folder)
    assert %{status: 0} = loadnorm(folder, "replay p")
    File.write!(path(folder, "p.errors"), "")
    assert %{status: 2, err: err} = loadnorm(folder, "replay p")
    assert err =~ "loadnorm position reset p --replay"
    assert %{status: 0} = loadnorm(folder, "position reset p --replay")
    assert %{status: 0} = loadnorm(folder, "replay p")
  end
end
