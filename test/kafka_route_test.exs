defmodule Loadnorm.KafkaRouteTest do
  # A router on the mock cluster. The numbers are those of the scenarios in ONAP's design for
  # forwarding CM data notifications.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Rules, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

  defp start_router(folder, records) do
    kafka = Kafka.start(folder, definition: "json", pipeline: "router = r")

    for topic <- ~w(r.control r.events r.passed a b),
        do: Kafka.command(kafka, "create #{topic} 1")

    Kafka.produce_to(kafka, "r.control", lines(records))
    kafka
  end

  defp event, do: notification(create: "/cells/1/power", merge: "/cells/1/tilt")
  defp payloads(kafka, topic), do: Enum.map(Kafka.read(kafka, topic), & &1["payload"])

  defp forward(folder, subscriptions, prepare \\ & &1) do
    kafka = start_router(folder, for({id, path} <- subscriptions, do: subscription(id, [path])))
    Kafka.produce(kafka, [event()])
    prepare.(kafka)
    {kafka, loadnorm(folder, "run --once")}
  end

  test "1: an event is consumed", %{tmp_dir: folder} do
    assert {kafka, %{status: 0, err: err}} = forward(folder, [])
    assert err =~ "p: 1 normalized, 0 rejected"
    assert payloads(kafka, "p.errors") == []
  end

  test "2: it is published with its bytes, its key and its headers", %{tmp_dir: folder} do
    kafka = start_router(folder, [subscription("s#a", ["/cells"], cmHandles: ["h1"])])
    spaced = String.replace(event(), ":{", " :\t{ ")
    Kafka.produce(kafka, ["h1|#{spaced}", "h2|#{spaced}"], "-p 0 -K '|' -H ce_id=7 -H ce_id=8")
    assert %{status: 0} = loadnorm(folder, "run --once")

    assert [%{"key" => "h1", "headers" => ~w(ce_id 7 ce_id 8), "payload" => ^spaced}] =
             Kafka.read(kafka, "a")
  end

  test "3: one that maps to no subscription is counted", %{tmp_dir: folder} do
    kafka = start_router(folder, [subscription("s#a", ["/cells/2"])])
    Kafka.produce(kafka, [event()])
    run = start(folder, ["run", "--metrics", "127.0.0.1:0"])
    http = Program.metrics_port(run)
    counted = ~s(loadnorm_unmatched_total{pipeline="p"} 1\n)
    Program.await(fn -> elem(Program.get(http, "/metrics"), 1) =~ counted end)
    assert Program.stop(run) == 0
    assert payloads(kafka, "a") == []
  end

  test "4: one subscription, one topic", %{tmp_dir: folder} do
    {kafka, %{status: 0}} = forward(folder, [{"s#a", "/cells/1"}, {"t#b", "/cells/11"}])
    assert {payloads(kafka, "a"), payloads(kafka, "b")} == {[event()], []}
  end

  test "5: several subscriptions, several topics", %{tmp_dir: folder} do
    {kafka, %{status: 0}} = forward(folder, [{"s#a", "/cells/1/power"}, {"t#b", "/cells/1/tilt"}])
    assert {payloads(kafka, "a"), payloads(kafka, "b")} == {[event()], [event()]}
  end

  test "6: two subscriptions with one topic, once", %{tmp_dir: folder} do
    {kafka, %{status: 0}} = forward(folder, [{"s#a", "/cells/1/power"}, {"t#a", "/cells"}])
    assert payloads(kafka, "a") == [event()]
  end

  test "7: an id with no topic is refused", %{tmp_dir: folder} do
    {kafka, %{status: 0, err: err}} =
      forward(folder, for(id <- ~w(s s# s#a/b), do: {id, "/cells"}))

    assert err =~ "1 matched no rule"

    assert for(%{value: e} <- Kafka.read(kafka, "r.events"), do: {e["type"], e["error"]["path"]}) ==
             List.duplicate({"subscribe_failed", "subscriptionId"}, 3)
  end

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
