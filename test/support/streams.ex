defmodule Loadnorm.Test.Streams do
  @moduledoc "Streams with disorder, wrong clocks, resends and invalid records. Seed `:rand` first."

  @errors [-31_536_000_000, -120_000, 3000, 120_000, 3_600_000, 31_536_000_000]

  @doc "The lines, and `{timestamp, asset_id}` for each good message among them."
  def messy(count, start, spacing, prefix \\ "") do
    records =
      for n <- 1..count, do: record(n, count, start + n * spacing - :rand.uniform(900), prefix)

    {Enum.flat_map(records, &lines/1), good_of(records)}
  end

  def good_of(records), do: Enum.filter(records, &match?({_time, "/good" <> _}, &1))

  def line({time, id}),
    do:
      ~s({"load_topic_message":"1","type":"delete_asset","timestamp":#{time},"asset_id":"#{id}"})

  # A wrong time at the very end would be a gap.
  defp record(n, count, time, prefix) do
    if n < count - 10 and :rand.uniform(50) == 1,
      do: {time + Enum.random(@errors), "/wrong/#{prefix}#{n}"},
      else: {time, "/good/#{prefix}#{n}"}
  end

  defp lines(record) do
    case :rand.uniform(100) do
      1 -> [line(record), "[]"]
      2 -> [line(record), line(record)]
      _ -> [line(record)]
    end
  end
end
