defmodule Loadnorm.Test.Kafka do
  @moduledoc false
  # librdkafka's mock cluster on loopback, which ends with the test, and kcat as its other client.

  import ExUnit.Assertions

  alias Loadnorm.Test.{Json, Program, Topics}

  @requests [produce: 0, fetch: 1, offset_commit: 8]
  @errors [
    none: 0,
    unknown_topic: 3,
    too_large: 10,
    not_coordinator: 16,
    not_enough_replicas: 19,
    rebalancing: 27,
    not_authorized: 29,
    out_of_order: 45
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

  def command(%{port: port}, line) do
    Port.command(port, [line, ?\n])
    assert_receive {^port, {:data, {:eol, answer}}}
    assert answer == "ok"
  end

  @doc "The next requests of a kind get these errors, in turn."
  def fail(kafka, request, errors) do
    for error <- errors, do: command(kafka, "fail #{@requests[request]} #{@errors[error]}")
  end

  def spoil(kafka, topic, error), do: command(kafka, "spoil #{topic} #{@errors[error]}")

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
