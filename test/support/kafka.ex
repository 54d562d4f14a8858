defmodule Loadnorm.Test.Kafka do
  @moduledoc false
  # librdkafka's mock cluster on loopback, which ends with the test, and kcat as its other client.

  import ExUnit.Assertions

  alias Loadnorm.Test.{Json, Program, Topics}

  @requests [produce: 0, fetch: 1, offset_commit: 8, offset_fetch: 9, join: 11, heartbeat: 12]
  @errors [
    beside_invalid: -138,
    none: 0,
    unknown_topic: 3,
    too_large: 10,
    not_coordinator: 16,
    not_enough_replicas: 19,
    inconsistent_protocol: 23,
    invalid_session_timeout: 26,
    rebalancing: 27,
    not_authorized: 29,
    out_of_order: 45,
    no_such_group: 69,
    invalid_record: 87
  ]

  @doc "Creates the topics of the pipeline `p`, and writes its config."
  def start(folder, opts \\ []) do
    {port, _os_pid} = Program.start(Path.expand("build/mock_kafka"), ["#{opts[:brokers] || 1}"])
    brokers = Program.await_line(port, "127.0.0.1:")
    definition = opts[:definition] || "load_topic"
    kafka = %{port: port, brokers: brokers, folder: folder, definition: definition}

    for topic <- ~w(in p.normalized p.errors p.jitter),
        do: command(kafka, "create #{topic} #{opts[:partitions] || 1}")

    configure(kafka, opts[:pipeline] || "", opts[:properties] || "")
  end

  def configure(kafka, pipeline, properties \\ "") do
    Topics.configure(kafka.folder, kafka.definition, """
    #{pipeline}
    [loadnorm.kafka]
    bootstrap.servers = #{kafka.brokers}
    session.timeout.ms = 3000
    heartbeat.interval.ms = 300
    reconnect.backoff.max.ms = 200
    #{properties}
    """)

    kafka
  end

  def command(kafka, line), do: assert(ask(kafka, line) == "ok")

  defp ask(%{port: port}, line) do
    Port.command(port, [line, ?\n])
    assert_receive {^port, {:data, {:eol, answer}}}
    answer
  end

  @doc "Waits for the next request of a kind."
  def await_request(kafka, request) do
    command(kafka, "watch #{@requests[request]}")
    Program.await(fn -> ask(kafka, "seen #{@requests[request]}") == "ok" end)
  end

  @doc "The next requests of a kind get these errors, in turn."
  def fail(kafka, request, errors) do
    for error <- errors, do: command(kafka, "fail #{@requests[request]} #{@errors[error]}")
  end

  def spoil(kafka, topic, error), do: command(kafka, "spoil #{topic} #{@errors[error]}")

  @doc "Leaves a group without members no offset in partition 0, as the end of its retention does."
  def expire(kafka, group, topic) do
    offset = <<0::32, -1::64, string("")::binary>>

    request(kafka, :offset_commit, 0, [string(group), <<1::32>>, string(topic), <<1::32>>, offset])
  end

  @doc "Appends to partition 0 the marker that ends a transaction."
  def end_transaction(kafka, topic) do
    batch = control_batch(<<0::16, 1::16>>, <<0::48>>)
    partition = [<<1::32>>, string(topic), <<1::32, 0::32, byte_size(batch)::32>>, batch]
    request(kafka, :produce, 3, [<<-1::16, -1::16, 1000::32>>, partition])
  end

  # Neither the mock nor librdkafka's consumer checks the CRC.
  defp control_batch(key, value) do
    record = <<0, 0, 0, sized(key)::binary, sized(value)::binary, 0>>
    header = <<0::32, 2, 0::32, 0x30::16, 0::32, 0::128, -1::64, -1::16, -1::32, 1::32>>
    body = header <> sized(record)
    <<0::64, byte_size(body)::32, body::binary>>
  end

  defp sized(bytes) when byte_size(bytes) < 64, do: <<2 * byte_size(bytes), bytes::binary>>

  defp string(text), do: <<byte_size(text)::16, text::binary>>

  defp request(kafka, request, version, body) do
    port = kafka.brokers |> String.split(":") |> List.last() |> String.to_integer()
    {:ok, socket} = :gen_tcp.connect({127, 0, 0, 1}, port, [:binary, packet: 4, active: false])
    :ok = :gen_tcp.send(socket, [<<@requests[request]::16, version::16, 0::32, 0::16>>, body])
    assert {:ok, _response} = :gen_tcp.recv(socket, 0, 10_000)
    :gen_tcp.close(socket)
  end

  def produce(kafka, lines, options \\ "-p 0"), do: produce_to(kafka, "in", lines, options)

  def produce_to(kafka, topic, lines, options \\ "-p 0") do
    name = "produce-#{System.unique_integer([:positive])}"
    File.write!(Path.join(kafka.folder, name), Enum.map(lines, &[&1, ?\n]))
    kcat(kafka, "-P -t #{topic} #{options} < #{name}")
  end

  @doc "A topic's records as kcat's envelopes, with the decoded payload under `:value`."
  def read(kafka, topic) do
    for record <- Json.decode_lines(consume(kafka, topic, "-J")),
        do: Map.put(record, :value, Json.decode(record["payload"]))
  end

  def timestamps(kafka, topic \\ "p.normalized") do
    for [_, digits] <- Regex.scan(~r/"timestamp":(\d+)/, consume(kafka, topic, "")),
        do: String.to_integer(digits)
  end

  def consume(kafka, topic, options),
    do: kcat(kafka, "-C -e -q -X fetch.wait.max.ms=10 -t #{topic} #{options}")

  def kcat(kafka, arguments) do
    assert %{status: 0, out: out} =
             Program.shell("kcat -b #{kafka.brokers} #{arguments}", kafka.folder)

    out
  end
end
