defmodule Bench.Lateness do
  @moduledoc "How late a timer of 1 ms wakes its process, while every scheduler is busy parsing."

  alias Bench.{Beam, Corpus, Peers, Report}

  @milliseconds 3000

  def draw do
    inputs = [
      {"batches of 256", Corpus.lines("mixed", 256)},
      {"one message of 10 MB", [Corpus.large(10_000_000)]},
      {"batches of 100,000", Corpus.lines("mixed", 100_000)}
    ]

    contenders =
      [{"idle", fn _lines -> Process.sleep(:infinity) end}] ++
        for({name, parse} <- Peers.available(), do: {name, &Enum.map(&1, parse)}) ++
        for {name, via} <- Beam.transports(), do: {"#{name}", &Loadnorm.parse_many(&1, via: via)}

    rows =
      for {heading, lines} <- inputs,
          lines = Corpus.off_heap(lines),
          do: {heading, for({name, parse} <- contenders, do: {name, measure(parse, lines)})}

    Report.table("Milliseconds that a timer of 1 ms is late, at the 99th percentile", rows)
  end

  defp measure(parse, lines) do
    work = fn -> Stream.run(Stream.repeatedly(fn -> parse.(lines) end)) end
    workers = for _ <- 1..System.schedulers_online(), do: Task.async(work)
    deadline = System.monotonic_time(:millisecond) + @milliseconds

    delays =
      Stream.repeatedly(fn -> elem(:timer.tc(Process, :sleep, [1]), 0) / 1000 - 1 end)
      |> Enum.take_while(fn _ -> System.monotonic_time(:millisecond) < deadline end)

    Enum.each(workers, &Task.shutdown(&1, :brutal_kill))

    :erlang.float_to_binary(Enum.at(Enum.sort(delays), div(99 * length(delays), 100)), decimals: 1)
  end
end
