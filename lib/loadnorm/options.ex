defmodule Loadnorm.Options do
  @moduledoc false
  # The checked options of one call.

  defstruct via: :nif, config: nil, selector: nil, struct: nil, timeout: 30_000, read_ahead: 1024

  @typedoc "A pipeline, a built-in schema or the default, as the C code takes them."
  @type selector :: String.t() | {:schema, String.t()} | nil

  @type t :: %__MODULE__{
          via: :nif | {:port, GenServer.server()} | {:node, node()},
          config: reference() | nil,
          selector: selector(),
          struct: module() | nil,
          timeout: timeout(),
          read_ahead: pos_integer()
        }

  @expected [
    via: ":nif, {:port, server} or {:node, node}",
    config: "the result of Loadnorm.Config.load!/1",
    pipeline: "a string",
    schema: "a string",
    struct: "a module",
    timeout: "milliseconds or :infinity",
    read_ahead: "a positive integer"
  ]

  @spec new!([Loadnorm.option()]) :: t()
  def new!([]), do: %__MODULE__{}
  # From the right, so that the first of two equal keys wins, as in any keyword list.
  def new!([option | rest]), do: put(new!(rest), option)
  def new!(other), do: raise(ArgumentError, "expected a keyword list, got: #{inspect(other)}")

  defp put(options, {key, nil}) when key in [:config, :pipeline, :schema, :struct], do: options
  defp put(options, {:via, :nif}), do: %{options | via: :nif}

  defp put(options, {:via, {:port, server} = via})
       when is_pid(server) or is_atom(server) or is_tuple(server),
       do: %{options | via: via}

  defp put(options, {:via, {:node, node} = via}) when is_atom(node), do: %{options | via: via}

  defp put(options, {:config, %Loadnorm.Config{resource: config}}),
    do: %{options | config: config}

  defp put(options, {:struct, module}) when is_atom(module), do: %{options | struct: module}

  defp put(options, {:pipeline, name}) when is_binary(name) and not is_tuple(options.selector),
    do: %{options | selector: name}

  defp put(options, {:schema, name}) when is_binary(name) and not is_binary(options.selector),
    do: %{options | selector: {:schema, name}}

  defp put(_options, {key, name}) when key in [:pipeline, :schema] and is_binary(name),
    do: raise(ArgumentError, "expected :pipeline or :schema, got both")

  defp put(options, {:timeout, ms}) when ms == :infinity or ms in 0..0xFFFFFFFF,
    do: %{options | timeout: ms}

  defp put(options, {:read_ahead, count}) when is_integer(count) and count > 0,
    do: %{options | read_ahead: count}

  defp put(_options, option) do
    with {key, value} <- option, {_key, expected} <- List.keyfind(@expected, key, 0) do
      raise ArgumentError, "expected #{inspect(key)} to be #{expected}, got: #{inspect(value)}"
    end

    raise ArgumentError,
          "unknown option #{inspect(option)}, expected one of #{inspect(Keyword.keys(@expected))}"
  end
end
