defmodule Loadnorm.KafkaPositionTest do
  # What happens to positions and topics around a run that goes on.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

  defp await_position(folder, offset),
    do: Program.await(fn -> loadnorm(folder, "position show").out =~ "position #{offset}," end)

  test "a reset beside a run is refused, and does not disturb it", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, properties: "group.instance.id = one")
    Kafka.produce(kafka, [deletion(1)])
    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "for this instance: 0")
    await_position(folder, 1)

    for _ <- 1..3 do
      assert %{status: 2, err: err} = loadnorm(folder, "position reset p")
      assert err =~ "already running"
    end

    Kafka.produce(kafka, [deletion(2)])
    await_position(folder, 2)
    assert Program.stop(run) == 0
    assert Kafka.timestamps(kafka) == [1, 2]
    assert Program.await_line(port, ~r/for this instance|normalized,/) =~ "2 normalized"
  end

  test "a run keeps the position of replay, whose expiry is not taken for a first replay", %{
    tmp_dir: folder
  } do
    kafka = Kafka.start(folder, properties: "topic.metadata.refresh.interval.ms = 200")
    Kafka.produce_to(kafka, "p.errors", ["{}"])
    assert %{status: 0} = loadnorm(folder, "position reset p --replay --to end")
    run = start(folder, ["run"])
    # The run itself has one position to store.
    for _ <- 1..3, do: Kafka.await_request(kafka, :offset_commit)
    assert Program.stop(run) == 0
    assert loadnorm(folder, "position show --replay").out =~ "position 1,"

    Kafka.expire(kafka, "loadnorm.p+replay", "p.errors")
    assert loadnorm(folder, "position show --replay").out =~ "no position (lost)"
    assert %{status: 2, err: err} = loadnorm(folder, "replay p")
    assert err =~ ~r/Kafka has deleted the position .* position reset p --replay/

    File.rm_rf!("#{folder}/data")
    assert loadnorm(folder, "replay p").err =~ "has no position in p.errors, so it starts at the"
  end

  test "a group that the broker does not know has no position", %{tmp_dir: folder} do
    Kafka.fail(Kafka.start(folder), :offset_fetch, [:no_such_group])
    assert %{status: 0, err: "", out: out} = loadnorm(folder, "position show")
    assert out =~ "no position, first 0"
  end

  # The mock cannot add partitions, so the change that it shows is the topic's removal.
  test "the output is looked up again", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, properties: "topic.metadata.refresh.interval.ms = 100")
    Kafka.produce(kafka, [deletion(1)])
    {port, _os_pid} = start(folder, ["run"])
    Program.await_line(port, "for this instance: 0")
    await_position(folder, 1)
    Kafka.spoil(kafka, "p.normalized", :unknown_topic)
    # Heartbeats are further apart than that interval.
    for _ <- 1..2, do: Kafka.await_request(kafka, :heartbeat)
    Kafka.produce(kafka, [deletion(2)])
    assert Program.await_line(port, "waiting for Kafka") =~ "to have the topic p.normalized"
  end
end
