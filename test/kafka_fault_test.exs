defmodule Loadnorm.KafkaFaultTest do
  # Kills, outages and instances that come and go lose nothing.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir
  @moduletag timeout: 180_000

  defp produce(kafka, range, partition \\ 0),
    do: Kafka.produce(kafka, Enum.map(range, &deletion/1), "-p #{partition}")

  defp await_output(kafka, timestamp),
    do: Program.await(fn -> timestamp in Kafka.timestamps(kafka) end)

  defp latest_timestamp(kafka) do
    case Regex.run(~r/"timestamp":(\d+)/, Kafka.consume(kafka, "p.normalized", "-o -1 -c 1")) do
      [_, digits] -> String.to_integer(digits)
      nil -> 0
    end
  end

  # A group may rebalance more than once for one change, so shares of other sizes are passed over.
  defp await_partitions({port, _os_pid} = run, count \\ 1) do
    share = port |> Program.await_line("for this instance: ") |> String.split(": ") |> List.last()
    if length(Regex.scan(~r/\d+/, share)) == count, do: share, else: await_partitions(run, count)
  end

  # Each message is there, in order but for repeats, and a repeat has the same origin.
  defp assert_whole(kafka, partition, timestamps) do
    results = Kafka.consume(kafka, "p.normalized", "-p #{partition}")

    found =
      for [_, time, offset] <- Regex.scan(~r/"timestamp":(\d+).*"offset":(\d+)/, results),
          do: {String.to_integer(time), String.to_integer(offset)}

    assert Enum.uniq(found) == Enum.with_index(timestamps)
  end

  test "kills", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, properties: "batch.num.messages = 20")

    for round <- 0..2 do
      produce(kafka, (round * 2000 + 1)..(round * 2000 + 2000))
      Kafka.command(kafka, "slow 30")
      run = start(folder, ["run"])
      await_partitions(run)
      Program.await(fn -> latest_timestamp(kafka) > round * 2000 end)
      assert Program.stop(run, "KILL") == 137
      Kafka.command(kafka, "slow 0")
      refute (round * 2000 + 2000) in Kafka.timestamps(kafka)
    end

    assert %{status: 0} = loadnorm(folder, "run --once")
    assert_whole(kafka, 0, 1..6000)
  end

  test "a broker that is down is waited for, at the start and in mid-stream", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, properties: "batch.num.messages = 5")
    produce(kafka, 1..10_000)
    Kafka.command(kafka, "down")
    {_port, os_pid} = run = start(folder, ["run", "--metrics", "127.0.0.1:0"])
    http = Program.metrics_port(run)
    await_health = &Program.await(fn -> Program.get(http, "/health") == &1 end)
    await_health.({503, "p: waiting\n"})

    Kafka.command(kafka, "up")
    await_partitions(run)
    await_output(kafka, 1)
    Kafka.command(kafka, "down")
    await_health.({503, "p: waiting\n"})
    assert Program.running?(os_pid)

    Kafka.command(kafka, "up")
    produce(kafka, 10_001..10_010)
    await_output(kafka, 10_010)
    await_health.({200, "ok\n"})
    assert Program.stop(run) == 0
    assert_whole(kafka, 0, 1..10_010)
  end

  test "a second instance shares the partitions, and gives them back", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, brokers: 2, partitions: 2)
    test = self()

    producer =
      Task.async(fn ->
        Enum.find(0..300, fn n ->
          for partition <- 0..1, do: produce(kafka, (n * 20 + 1)..(n * 20 + 20), partition)
          receive(do: ({^test, :stop} -> true), after: (100 -> false))
        end)
      end)

    first = start(folder, ["run"])
    assert await_partitions(first, 2) == "0, 1"
    second = start(folder, ["run"])
    assert Enum.sort([await_partitions(first), await_partitions(second)]) == ["0", "1"]
    assert Program.stop(second) == 0
    assert await_partitions(first, 2) == "0, 1"

    send(producer.pid, {test, :stop})
    last = Task.await(producer) * 20 + 20

    Program.await(fn ->
      length(Regex.scan(~r/position #{last},/, loadnorm(folder, "position show").out)) == 2
    end)

    for partition <- 0..1, do: assert_whole(kafka, partition, 1..last)
    assert %{status: 2, err: err} = loadnorm(folder, "position reset p")
    assert err =~ "already running"
    assert Program.stop(first) == 0
  end
end
