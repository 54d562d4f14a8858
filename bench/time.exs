defmodule Bench.Time do
  @moduledoc "What reordering, deduplication and merging cost."

  alias Bench.{Programs, Report}

  @node :loadnorm_bench_merge@localhost
  @start 1_700_000_000_000
  @adjust "big_delay_policy = adjust\n"

  def run(lines) do
    lines = shuffled(lines, 60_000_000)

    Programs.in_folder(lines, 0, fn folder, count ->
      job = fn settings, threads ->
        prepare = fn ->
          File.write!("#{folder}/config.ini", section("in", settings))
          Programs.shell(folder, "rm -rf data/in.n* data/in.e* data/in.jitter* data/positions")
        end

        {prepare, fn -> Programs.shell(folder, ~s("$0" run --once --threads #{threads})) end}
      end

      Enum.flat_map(Enum.uniq([1, System.schedulers_online()]), fn threads ->
        ours = [
          {"adjust, #{threads}", job.(@adjust, threads)},
          {"dedupe, #{threads}", job.(@adjust <> "dedupe_key = *\n", threads)}
        ]

        Report.contest([{"pass, #{threads}", job.("", threads)}], ours, count, 5)
      end)
    end)
  end

  def merge(lines) do
    lines = shuffled(lines, 60_000_000)

    Programs.in_folder(lines, 0, fn folder, count ->
      parts =
        Enum.group_by(Enum.with_index(lines), &"part#{rem(elem(&1, 1), 4)}", &[elem(&1, 0), ?\n])

      for {name, part} <- parts, do: File.write!("#{folder}/data/#{name}.jsonl", part)

      File.write!("#{folder}/config.ini", [
        section("in", "") | Enum.map(Map.keys(parts), &section(&1, @adjust))
      ])

      {:ok, server} = Loadnorm.Node.start_link(config: "#{folder}/config.ini", name: @node)
      job = &fn -> ^count = consume(&1) end

      cells =
        Report.contest(
          [{"one plain", job.("in")}],
          [{"four merged", job.(Map.keys(parts))}],
          count,
          5
        )

      GenServer.stop(server)
      cells
    end)
  end

  defp section(name, settings),
    do: "[pipelines.#{name}]\ninput = #{name}\ndefinition = load_topic\n#{settings}"

  defp consume(pipelines) do
    for batch <- Loadnorm.subscribe(@node, pipelines, follow: false), reduce: 0 do
      count -> count + length(batch.messages) + length(batch.errors)
    end
  end

  # About `bytes` of the lines, a millisecond apart, and each up to 900 ms behind its place.
  defp shuffled(lines, bytes) do
    :rand.seed(:exsss, {1, 2, 3})

    Stream.cycle(lines)
    |> Enum.take(div(bytes * length(lines), IO.iodata_length(lines)))
    |> Enum.with_index(fn line, index ->
      time = ~s("timestamp":#{@start + index - :rand.uniform(900)})
      Regex.replace(~r/"timestamp": ?\d+/, line, time, global: false)
    end)
  end
end
