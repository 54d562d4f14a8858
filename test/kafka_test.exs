defmodule Loadnorm.KafkaTest do
  # `run`, `replay` and `position` against the mock cluster.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Samples, Topics}

  alias Loadnorm.Test.{Kafka, Program}

  @moduletag :program
  @moduletag :tmp_dir

  test "topics do not wait for each other's room in a small queue", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, properties: "queue.buffering.max.messages = 50")
    Kafka.produce(kafka, Enum.flat_map(1..5000, &[deletion(&1), "{"]))
    assert %{status: 1, err: err} = once(kafka.folder)
    refute err =~ "Queue full"
    assert Kafka.timestamps(kafka) == Enum.to_list(1..5000)
    assert length(Kafka.read(kafka, "p.errors")) == 5000
  end

  test "keys, headers, partitions and order are carried over", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, brokers: 3, partitions: 3)
    Kafka.produce(kafka, Enum.map(1..3000, &deletion/1), "-p 2")

    Kafka.produce(
      kafka,
      ["k|#{deletion(7)}", "bad|{", "gone|"],
      "-p 1 -K '|' -Z -H site=brno -H flag"
    )

    Kafka.produce(kafka, ["empty|"], "-p 0 -K '|'")
    assert %{status: 1, err: err} = once(kafka.folder)
    assert err =~ "3001 normalized, 2 rejected (2 invalid_json), 1 skipped for a null payload"

    assert %{1 => [keyed], 2 => many} =
             Enum.group_by(Kafka.read(kafka, "p.normalized"), & &1["partition"])

    assert %{"key" => "k", "headers" => ["site", "brno", "flag", nil]} = keyed
    assert keyed.value["origin"] == %{"topic" => "in", "partition" => 1, "offset" => 0}
    assert Enum.map(many, & &1.value["timestamp"]) == Enum.to_list(1..3000)

    letters = kafka |> Kafka.read("p.errors") |> Enum.sort_by(& &1["partition"])

    assert [%{"payload" => ""}, %{"key" => "bad", "offset" => 1, "payload" => "{"}] =
             Enum.map(letters, & &1.value)

    assert loadnorm(folder, "position show").out =~ "partition 1: position 3, first 0, end 3"
    assert once(kafka.folder).err =~ "0 normalized, 0 rejected"
  end

  test "one message ten years ahead changes no other, also across a restart", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, pipeline: "big_delay_policy = adjust")
    time = now() - 60_000
    Kafka.produce(kafka, Enum.map([time, ten_years_ahead(), time + 1], &deletion/1))
    assert %{status: 0} = once(kafka.folder)
    Kafka.produce(kafka, Enum.map([time, time + 2], &deletion/1))
    assert %{status: 0} = once(kafka.folder)
    assert Kafka.timestamps(kafka) == [time, time, time + 1, time + 1, time + 2]

    assert [ahead, late] =
             for(record <- Kafka.read(kafka, "p.jitter"), do: record.value["jitter"])

    assert ahead["delay"] > 9 * 365 * 24 * 3_600_000 and late["delay"] == -1
  end

  # The mock keeps 5 MiB of a partition.
  defp overrun(kafka),
    do: Kafka.produce(kafka, List.duplicate(deletion(2) <> String.duplicate(" ", 500_000), 14))

  test "a position that retention has passed stops the run", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)
    assert %{status: 0} = once(kafka.folder)
    overrun(kafka)
    assert %{status: 2, err: err} = once(kafka.folder)
    assert err =~ ~r/offsets 0 to \d+ of the topic in, partition 0, were deleted/
  end

  # Unlike Kafka, the mock refuses a reset for ever once a run has been in the group.
  test "a reset moves a lost position to what is left", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)
    assert %{status: 0} = loadnorm(folder, "position reset p")
    overrun(kafka)
    shown = loadnorm(folder, "position show").out
    assert [_, first] = Regex.run(~r/position 0 \(lost\), first (\d+)/, shown)
    assert %{status: 0} = loadnorm(folder, "position reset p")
    assert once(kafka.folder).err =~ "#{14 - String.to_integer(first)} normalized"
  end

  test "under a time policy, an output with too few partitions is refused", %{tmp_dir: folder} do
    kafka = Kafka.start(folder, partitions: 2, pipeline: "big_delay_policy = adjust\noutput = o")
    Kafka.command(kafka, "create o 1")
    Kafka.produce(kafka, [deletion(now())], "-p 1")
    assert %{status: 2, err: err} = once(kafka.folder)
    assert err =~ "in has 2 partitions and o only 1"
    assert Kafka.read(kafka, "o") == []

    Kafka.configure(kafka, "output = o")
    assert %{status: 0} = once(kafka.folder)
    assert [%{"partition" => 0}] = Kafka.read(kafka, "o")
  end

  test "a join or a login that is refused for good stops the run", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)

    for {error, words} <- [
          invalid_session_timeout: "Invalid session timeout",
          inconsistent_protocol: "Inconsistent group protocol"
        ] do
      Kafka.fail(kafka, :join, [error])
      {port, _os_pid} = start(folder, ["run"])
      assert Program.await_line(port, "p has stopped") =~ words
      assert Program.await_exit(port) == 2
    end

    Kafka.configure(kafka, "", """
    security.protocol = sasl_plaintext
    sasl.mechanisms = PLAIN
    sasl.username = u
    sasl.password = p
    """)

    {port, _os_pid} = start(folder, ["run"])
    assert Program.await_line(port, "p has stopped") =~ ~r/cannot log in to Kafka: .*SASL/
    assert Program.await_exit(port) == 2
  end

  test "check refuses what no client could start with, and connects to nothing", %{
    tmp_dir: folder
  } do
    {:ok, listener} = :gen_tcp.listen(0, ip: :loopback, active: false)
    {:ok, port} = :inet.port(listener)
    kafka = %{folder: folder, definition: "json", brokers: "127.0.0.1:#{port}"}
    oauth = "security.protocol = sasl_plaintext\nsasl.mechanism = OAUTHBEARER\n"

    for {properties, complaint} <- [
          {"max.in.flight = 6", "max.in.flight"},
          {"max.poll.interval.ms = 1000", "max.poll.interval.ms"},
          {"security.protocol = ssl\nssl.ca.location = #{folder}/none", "ssl.ca.location"},
          {"security.protocol = sasl_plaintext\nsasl.mechanism = PLAIN", "sasl.username"},
          {oauth, "OAUTHBEARER has no source of tokens"}
        ] do
      Kafka.configure(kafka, "", properties)
      assert %{status: 2, err: err} = loadnorm(folder, "check")
      assert err =~ complaint
    end

    Kafka.configure(kafka, "", """
    #{oauth}sasl.oauthbearer.method = oidc
    sasl.oauthbearer.client.id = i
    sasl.oauthbearer.client.secret = s
    sasl.oauthbearer.token.endpoint.url = http://#{kafka.brokers}/
    """)

    # librdkafka has OIDC only where it was built with curl.
    result = loadnorm(folder, "check")
    assert result.status == 0 or result.err =~ "not supported in this build"
    Kafka.configure(kafka, "")
    assert %{status: 0, err: ""} = loadnorm(folder, "check")
    assert :gen_tcp.accept(listener, 0) == {:error, :timeout}
  end

  test "a topic that is missing for a while is waited for", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)
    Kafka.produce(kafka, ["{"])
    Kafka.spoil(kafka, "p.errors", :unknown_topic)
    Kafka.fail(kafka, :offset_commit, List.duplicate(:rebalancing, 20))
    {port, _os_pid} = start(folder, ["run", "--once"])
    Program.await_line(port, "waiting for Kafka to have the topic p.errors")
    Kafka.spoil(kafka, "p.errors", :none)
    assert Program.await_line(port, "p has stopped") =~ "the position was not stored"
    assert Program.await_exit(port) == 2
    assert [%{value: %{"payload" => "{"}}] = Kafka.read(kafka, "p.errors")
  end

  test "a run that logs all it can shows no password", %{tmp_dir: folder} do
    properties =
      "debug = all\nsasl.username = u\nsasl.password = hunter2\nssl.key.password = hunter2"

    kafka = Kafka.start(folder, properties: properties)
    Kafka.produce(kafka, [deletion()])
    assert %{status: 0, err: err} = loadnorm(folder, "run --once")
    assert err =~ "sasl.password"
    refute err =~ "hunter2"
  end

  test "missing topics and unsafe properties are named", %{tmp_dir: folder} do
    kafka = Kafka.start(folder)
    Kafka.spoil(kafka, "p.normalized", :not_authorized)

    assert once(kafka.folder).err =~
             "cannot use the topic p.normalized: Broker: Topic authorization failed"

    Kafka.spoil(kafka, "in", :unknown_topic)
    assert %{status: 2, err: err} = once(kafka.folder)
    assert err =~ "the topic in does not exist on Kafka"

    for {property, complaint} <- [
          {"acks = 1", ~s("acks" must be all)},
          {"lingr.ms = 1", "librdkafka has no such property"}
        ] do
      Kafka.configure(kafka, "", property)
      assert %{status: 2, err: "loadnorm: config.ini:10: " <> err} = loadnorm(folder, "check")
      assert err =~ complaint
    end
  end
end
