defmodule Loadnorm.Row do
  @moduledoc false
  # A message as the port and the node send it to this library: {type, timestamp, key, value, ...},
  # with the type and each declared key as an index into a tuple of names.

  alias Loadnorm.Message

  @spec to_message(tuple(), module(), tuple(), String.t() | nil, Message.origin() | nil) ::
          Loadnorm.message()
  def to_message(row, module, names, from, origin) do
    body = :maps.from_list(pairs(row, tuple_size(row) - 2, names, []))
    Message.new(module, elem(names, elem(row, 0)), elem(row, 1), body, from, origin)
  end

  defp pairs(_row, 0, _names, pairs), do: pairs

  defp pairs(row, at, names, pairs) do
    key = elem(row, at)
    key = if is_integer(key), do: elem(names, key), else: key
    pairs(row, at - 2, names, [{key, elem(row, at + 1)} | pairs])
  end
end
