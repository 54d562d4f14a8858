defmodule Loadnorm.KafkaRouteTest do
  # A router on the mock cluster. The numbers are those of the scenarios in ONAP's design for
  # forwarding CM data notifications.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{KafkaRouter, Rules, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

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
end
