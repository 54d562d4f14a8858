defmodule Bench.Flow do
  @moduledoc "Three local modules in a flow. Its time is that of parsing and processing, less parsing."

  alias Bench.Report

  defmodule Step do
    use Loadnorm.Flow.Module, label: "A step to time"

    @impl true
    def phases(_metadata, _data), do: [enrich: 1]

    @impl true
    def step(message, :enrich, :idle), do: message
    def step(message, :enrich, :busy), do: %{message | timestamp: message.timestamp + 1}
  end

  @modules [:a, :b, :c]

  def measure(lines) do
    batches = Bench.Corpus.batches(lines)
    {:ok, supervisor} = Supervisor.start_link(flow(:idle) ++ flow(:busy), strategy: :one_for_one)
    Enum.each([:idle, :busy], &await/1)

    jobs = [
      {"NIF parse_many", fn -> Enum.each(batches, &Loadnorm.parse_many/1) end},
      {"doing nothing", fn -> Enum.each(batches, &process(:idle, &1)) end},
      {"changing each message", fn -> Enum.each(batches, &process(:busy, &1)) end}
    ]

    [{name, parse} | flows] = Report.race(jobs, length(lines), 11)
    Supervisor.stop(supervisor)

    [
      {name, parse, nil}
      | for({name, time} <- flows, do: {name, time - parse, parse / (time - parse)})
    ]
  end

  defp flow(name) do
    [{Loadnorm.Flow, name: name, phases: [:enrich], requires: @modules}] ++
      for module <- @modules,
          do:
            Supervisor.child_spec({Step, name: module, application: name, config: name},
              id: {name, module}
            )
  end

  defp await(flow), do: with({:error, _} <- Loadnorm.Flow.process(flow, []), do: await(flow))

  defp process(flow, batch) do
    messages = for {:ok, message} <- Loadnorm.parse_many(batch), do: message
    {:ok, [{:ok, _} | _]} = Loadnorm.Flow.process(flow, messages)
  end
end
