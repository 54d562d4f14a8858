defmodule Loadnorm.Test.KafkaRouter do
  @moduledoc false
  # The router `r` on the mock cluster, with the topics `a` and `b` to forward to.

  import Loadnorm.Test.{Rules, Topics}

  alias Loadnorm.Test.Kafka

  def start_router(folder, records) do
    kafka = Kafka.start(folder, definition: "json", pipeline: "router = r")

    for topic <- ~w(r.control r.events r.passed a b),
        do: Kafka.command(kafka, "create #{topic} 1")

    Kafka.produce_to(kafka, "r.control", lines(records))
    kafka
  end

  def event, do: notification(create: "/cells/1/power", merge: "/cells/1/tilt")
  def payloads(kafka, topic), do: Enum.map(Kafka.read(kafka, topic), & &1["payload"])

  def forward(folder, subscriptions, prepare \\ & &1) do
    kafka = start_router(folder, for({id, path} <- subscriptions, do: subscription(id, [path])))
    Kafka.produce(kafka, [event()])
    prepare.(kafka)
    {kafka, loadnorm(folder, "run --once")}
  end
end
