defmodule Bench.Report do
  @moduledoc """
  Times contenders against one another, and prints Markdown tables and charts.

  A row is `{heading, [{contender, nanoseconds, ratio or nil}]}`.
  """

  @bar_width 40

  @doc """
  Runs each `{name, job}` in turn for some rounds, so that all meet the same noise. Returns the
  median nanoseconds of each for one of its `count` messages. A job may be `{prepare, job}`, where
  `prepare` is not timed and a job of one argument gets its result.
  """
  def race(contenders, count, rounds) do
    timings = for _ <- 1..rounds, {name, job} <- contenders, do: {name, time(job)}

    for {name, _job} <- contenders do
      sorted = Enum.sort(for {^name, nanoseconds} <- timings, do: nanoseconds)
      {name, Enum.at(sorted, div(rounds, 2)) / count}
    end
  end

  @doc "The cells of a race, in which ours are set against the fastest of the peers."
  def contest(peers, ours, count, rounds) do
    {peers, ours} = Enum.split(race(peers ++ ours, count, rounds), length(peers))
    best = peers |> Enum.map(&elem(&1, 1)) |> Enum.min()

    for({name, time} <- peers, do: {name, time, nil}) ++
      for {name, time} <- ours, do: {name, time, best / time}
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

  def times(title, rows) do
    cell = fn {name, time, ratio} -> {name, "#{round(time)}#{ratio && " (#{factor(ratio)})"}"} end
    table(title, for({heading, cells} <- rows, do: {heading, Enum.map(cells, cell)}))
  end

  @doc "All the ratios of some tables with the same rows, and a chart of the first."
  def summary([first | _] = tables) do
    rows =
      Enum.zip_with(tables, fn [{heading, _cells} | _] = rows ->
        {heading,
         for({_, cells} <- rows, {name, _time, ratio} <- cells, ratio, do: {name, factor(ratio)})}
      end)

    table("Every ratio", rows)
    {heading, cells} = Enum.find(first, hd(first), &(elem(&1, 0) =~ "mixed"))

    chart(
      "Nanoseconds a message on #{heading}",
      for({name, time, _} <- cells, do: {name, time, "#{round(time)}"})
    )
  end

  @doc "Each row is `{heading, [{column, text}]}`."
  def table(title, [{_heading, first} | _] = rows) do
    header = ["" | Enum.map(first, &elem(&1, 0))]
    rows = for {heading, cells} <- rows, do: [heading | Enum.map(cells, &elem(&1, 1))]

    widths =
      Enum.zip_with([header | rows], fn cells -> Enum.max(Enum.map(cells, &String.length/1)) end)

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
      bar = String.duplicate("█", round(@bar_width * size / longest))

      IO.puts(
        "    #{String.pad_leading(label, label_width)} #{String.pad_trailing(bar, @bar_width)} #{caption}"
      )
    end
  end

  def factor(ratio),
    do: :erlang.float_to_binary(ratio, decimals: if(ratio < 1, do: 2, else: 1)) <> "×"
end
