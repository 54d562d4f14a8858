defmodule Loadnorm.Test.Values do
  @moduledoc false
  # Random JSON values, from the calling process's seed.

  def object(depth \\ 3),
    do:
      Map.new(1..Enum.random([0, 1, 3, 5, 40 - 12 * depth])//1, fn _ ->
        {string(), value(depth - 1)}
      end)

  def value(depth) do
    case :rand.uniform(if depth > 0, do: 8, else: 6) do
      1 -> Enum.random([nil, true, false])
      2 -> Enum.random([1, -1]) * (:rand.uniform(2 ** Enum.random([3, 62, 64, 3000])) - 1)
      3 -> Float.round((:rand.uniform() - 0.5) * 10 ** Enum.random(0..16), Enum.random(0..15))
      4 -> any_float()
      roll when roll <= 6 -> string()
      7 -> for _ <- 1..Enum.random(0..4)//1, do: value(depth - 1)
      8 -> object(depth - 1)
    end
  end

  defp any_float do
    <<float::float>> =
      <<Enum.random(0..1)::1, Enum.random(0..2046)::11, :rand.uniform(2 ** 52) - 1::52>>

    float
  end

  defp string do
    ranges = [?a..?z, ?a..?z, ?a..?z, 0..127, 0x80..0x7FF, 0xE000..0xFFFF, 0x10000..0x10FFFF]
    for _ <- 1..Enum.random(0..20)//1, into: "", do: <<Enum.random(Enum.random(ranges))::utf8>>
  end
end
