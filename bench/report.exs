defmodule Bench.Report do
  @moduledoc "Times contenders against one another, and prints Markdown tables and charts."

  @bar_width 40

  @doc """
  Runs each `{name, job}` in turn for some rounds, so that all meet the same noise. Returns the
  median nanoseconds of each for one of its `count` messages. A job may be `{prepare, job}`, where `prepare` is not timed and a job of
  one argument gets its result.
  """
  def race(contenders, count, rounds) do
    timings = for _ <- 1..rounds, {name, job} <- contenders, do: {name, time(job)}

    for {name, _job} <- contenders do
      sorted = Enum.sort(for {^name, nanoseconds} <- timings, do: nanoseconds)
      {name, Enum.at(sorted, div(rounds, 2)) / count}
    end
  end

  # In a fresh process, so that none inherits another's heap.
  defp time(job) when is_function(job), do: time({fn -> nil end, job})

  defp time({prepare, job}) do
    fn ->
      prepared = prepare.()
      started = System.monotonic_time(:nanosecond)
      if is_function(job, 1), do: job.(prepared), else: job.()
      System.monotonic_time(:nanosecond) - started
    end
    |> Task.async()
    |> Task.await(:infinity)
  end

  @doc "`columns` has a `{heading, [{row name, cell}]}` for each corpus."
  def table(title, [{_heading, first} | _] = columns) do
    header = ["" | Enum.map(columns, &elem(&1, 0))]

    rows =
      for {{name, _cell}, index} <- Enum.with_index(first),
          do: [name | for({_, cells} <- columns, do: elem(Enum.at(cells, index), 1))]

    widths =
      Enum.zip_with([header | rows], fn cells ->
        cells |> Enum.map(&String.length/1) |> Enum.max()
      end)

    rule = Enum.map(widths, &String.duplicate("-", &1))
    IO.puts(["\n", title, "\n\n" | Enum.map([header, rule | rows], &line(&1, widths))])
  end

  defp line([name | cells], [width | widths]) do
    padded = [
      String.pad_trailing(name, width) | Enum.zip_with(cells, widths, &String.pad_leading/2)
    ]

    ["| ", Enum.intersperse(padded, " | "), " |\n"]
  end

  @doc "A bar for each `{label, size, caption}`."
  def chart(title, bars) do
    longest = bars |> Enum.map(&elem(&1, 1)) |> Enum.max()
    label_width = bars |> Enum.map(&String.length(elem(&1, 0))) |> Enum.max()
    IO.puts(["\n", title, "\n"])

    for {label, size, caption} <- bars do
      bar =
        String.pad_trailing(String.duplicate("█", round(@bar_width * size / longest)), @bar_width)

      IO.puts("    #{String.pad_leading(label, label_width)} #{bar} #{caption}")
    end
  end

  def plain(times), do: for({name, time} <- times, do: {name, "#{round(time)}"})

  @doc "Cells for times that start with the peers', of which jiffy's is the first."
  def against_peers(times, peer_count) do
    {[{_jiffy, jiffy} | _] = peers, ours} = Enum.split(times, peer_count)
    fastest = peers |> Enum.map(&elem(&1, 1)) |> Enum.min()

    plain(peers) ++
      for {name, time} <- ours,
          do: {name, "#{round(time)} (#{ratio(jiffy, time)} / #{ratio(fastest, time)})"}
  end

  def percent(peer, ours), do: "#{round(100 * peer / ours)}%"

  def ratio(slow, fast), do: :erlang.float_to_binary(slow / fast, decimals: 1) <> "×"
end
