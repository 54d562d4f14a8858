defmodule Loadnorm.Row do
  @moduledoc false
  # A message as the port and the node send it to this library: {type, timestamp, key, value, ...},
  # with the type and each declared key as an index into a tuple of names. A value that has declared
  # keys inside is a tuple too: {key, value, ...} for a map, and {list} for a list.

  alias Loadnorm.Message

  @spec to_message(tuple(), module(), tuple(), String.t() | nil, Message.origin() | nil) ::
          Loadnorm.message()
  def to_message(row, module, names, from, origin) do
    body = :maps.from_list(pairs(row, tuple_size(row), 2, names, []))
    Message.new(module, elem(names, elem(row, 0)), elem(row, 1), body, from, origin)
  end

  # From the end back to `first`, which keeps their order.
  defp pairs(_row, first, first, _names, pairs), do: pairs

  defp pairs(row, at, first, names, pairs) do
    key = elem(row, at - 2)
    key = if is_integer(key), do: elem(names, key), else: key
    pairs(row, at - 2, first, names, [{key, value(elem(row, at - 1), names)} | pairs])
  end

  @compile {:inline, value: 2}
  defp value(row, names) when is_tuple(row), do: nested(row, names)
  defp value(plain, _names), do: plain

  defp nested({items}, names), do: items(items, names)
  defp nested(row, names), do: :maps.from_list(pairs(row, tuple_size(row), 0, names, []))

  defp items([], _names), do: []
  defp items([item | rest], names), do: [value(item, names) | items(rest, names)]
end
