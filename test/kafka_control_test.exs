defmodule Loadnorm.KafkaControlTest do
  # A router's control topic and its answers on the mock cluster.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{KafkaRouter, Rules, Topics}

  alias Loadnorm.Test.Kafka

  @moduletag :program
  @moduletag :tmp_dir

  # The mock takes no admin requests.
  test "a control topic that we cannot create is not left to the broker", %{tmp_dir: folder} do
    kafka = start_router(folder, [])
    File.write!("#{folder}/rule", lines([subscription("s#a", ["/cells"])]))
    assert %{status: 0, err: err} = loadnorm(folder, "route add rule")
    assert err =~ "cannot check that the topic r.control has retention.ms=-1"

    Kafka.spoil(kafka, "r.control", :unknown_topic)

    for command <- ["run --once", "route add rule"] do
      assert %{status: 2, err: err} = loadnorm(folder, command)
      assert err =~ ~r/cannot create the topic r.control .* retention.ms=-1/
    end
  end

  test "a group's record has its tag as a header, and nothing is answered twice", %{
    tmp_dir: folder
  } do
    kafka = start_router(folder, [])
    File.write!("#{folder}/rule", lines([group("g", [trigger(:attribute, "h", value: "1")])]))
    assert %{status: 0} = loadnorm(folder, "route add rule")

    for _ <- 1..2 do
      Kafka.produce(kafka, ["k|{}"], "-p 0 -K '|' -H h=1")
      assert %{status: 0} = loadnorm(folder, "run --once")
    end

    assert [%{"key" => "k", "headers" => ~w(receiverTag t), value: value}, _second] =
             Kafka.read(kafka, "r.passed")

    assert value["activityMsg"] == %{"messageAttributes" => %{"h" => "1"}, "message" => %{}}
    assert [%{value: %{"type" => "trigger_group_created"}}] = Kafka.read(kafka, "r.events")
  end

  test "a control topic with two partitions or without its beginning is refused", %{
    tmp_dir: folder
  } do
    # The mock keeps 5 MiB of a partition.
    kafka = start_router(folder, List.duplicate(String.duplicate("x", 500_000), 12))
    Kafka.produce(kafka, ["{}"])
    assert %{status: 2, err: err} = loadnorm(folder, "run --once")
    assert err =~ "records of r.control are gone"

    Kafka.command(kafka, "create s.control 2")
    Kafka.configure(kafka, "router = s")
    assert %{status: 2, err: err} = loadnorm(folder, "run --once")
    assert err =~ "s.control has 2 partitions"
    assert payloads(kafka, "p.normalized") == []
  end
end
