defmodule Loadnorm.KafkaRouteFaultTest do
  # A router whose topics or brokers fail. The numbers go on from those in kafka_route_test.exs.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{KafkaRouter, Rules, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

  for {fault, words} <- [not_authorized: "may not be written", unknown_topic: "is missing"] do
    test "8: a topic that #{words} is logged, and the others go on", %{tmp_dir: folder} do
      subscriptions = [{"s#a", "/cells"}, {"t#b", "/cells"}]
      {kafka, result} = forward(folder, subscriptions, &Kafka.spoil(&1, "a", unquote(fault)))
      assert result.status == 1 and result.err =~ "Expected the topic a to take the record"
      assert result.err =~ "1 routed, 1 refused"
      assert payloads(kafka, "b") == [event()]
      assert [%{value: %{"destination" => "a"}}] = Kafka.read(kafka, "p.errors")

      Kafka.spoil(kafka, "a", :none)
      assert %{status: 0} = loadnorm(folder, "replay p")
      assert payloads(kafka, "a") == [event()]
    end
  end

  test "9: a cluster that is down is logged and waited for", %{tmp_dir: folder} do
    kafka = start_router(folder, [subscription("s#a", ["/cells"])])
    Kafka.produce(kafka, [event()])
    Kafka.command(kafka, "down")
    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "waiting")
    Kafka.command(kafka, "up")
    Program.await(fn -> payloads(kafka, "a") == [event()] end)
    assert Program.stop(run) == 0
  end

  test "a topic with no leader gives dead letters, and the others go on", %{tmp_dir: folder} do
    {kafka, result} =
      forward(folder, [{"s#a", "/cells"}, {"t#b", "/cells"}], fn kafka ->
        Kafka.configure(kafka, "router = r", "message.timeout.ms = 1500")
        Kafka.command(kafka, "lead a -1")
      end)

    assert result.status == 1 and result.err =~ "1 routed, 1 refused"
    assert payloads(kafka, "b") == [event()]
    assert [%{value: %{"destination" => "a"}}] = Kafka.read(kafka, "p.errors")

    Kafka.command(kafka, "lead a 1")
    assert %{status: 0} = loadnorm(folder, "replay p")
    assert payloads(kafka, "a") == [event()]
  end

  test "the time in which no broker answers is not held against a topic", %{tmp_dir: folder} do
    kafka = start_router(folder, [subscription("s#a", ["/cells"])])
    Kafka.configure(kafka, "router = r", "message.timeout.ms = 5000")
    Kafka.command(kafka, "lead a -1")
    Kafka.produce(kafka, [event()])
    {port, _os_pid} = run = start(folder, ["run"])
    Program.await_line(port, "waiting for Kafka to take the records for a")
    Kafka.command(kafka, "down")
    # It looks the topic up again once the record has timed out, so the limit has passed by then.
    Program.await_line(port, "waiting for Kafka to look up a")
    Kafka.command(kafka, "lead a 1")
    Kafka.command(kafka, "up")
    Program.await(fn -> event() in payloads(kafka, "a") end)
    assert Program.stop(run) == 0
    assert payloads(kafka, "p.errors") == []
  end
end
