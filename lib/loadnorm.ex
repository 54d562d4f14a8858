defmodule Loadnorm do
  @moduledoc """
  Turns raw JSON messages into validated, typed structs.

      iex> Loadnorm.parse(~s({"load_topic_message": "1", "type": "delete_asset",
      ...>                    "timestamp": 12345, "asset_id": "/asset/door/7"}))
      {:ok,
       %Loadnorm.Message{
         type: :delete_asset,
         timestamp: 12345,
         body: %{load_topic_message: "1", asset_id: "/asset/door/7"}
       }}

  These functions keep no state and never adjust a timestamp.

  ## Options

    * `:via` - where the work is done: `:nif` (the default), `{:port, server}` for a
      `Loadnorm.Port`, or `{:node, node}` for a C node such as `Loadnorm.Node` starts. All three
      give equal results.
    * `:pipeline` - a pipeline's name. The port and the node look it up in their own config, and
      the NIF in `:config`.
    * `:config` - a `Loadnorm.Config`, for the NIF.
    * `:schema` - in place of a pipeline, a built-in schema's name. Defaults to `"load_topic"`.
    * `:struct` - the module of the results. Defaults to the pipeline's, else `Loadnorm.Message`.
      They get the five fields of `Loadnorm.Message`, and no others.
    * `:timeout` - how many milliseconds to wait for each reply of the port or the node, or
      `:infinity`. Defaults to 30,000.
    * `:read_ahead` - how many messages `stream/2` may take at once for the port or the node.
      Defaults to 1,024.

  A wrong option raises `ArgumentError`. Everything else that can go wrong is a `Loadnorm.Error`.
  """

  alias Loadnorm.{Config, Error, Local, Options, Remote}

  @typedoc "One message's JSON."
  @type raw :: iodata()

  @typedoc "A struct with the fields of `Loadnorm.Message`."
  @type message :: %{
          __struct__: module(),
          type: atom(),
          timestamp: integer(),
          body: map(),
          from: term(),
          origin: term()
        }

  @type result :: {:ok, message()} | {:error, Error.t()}

  @type option ::
          {:via, :nif | {:port, GenServer.server()} | {:node, node()}}
          | {:pipeline, String.t() | nil}
          | {:config, Config.t() | nil}
          | {:schema, String.t() | nil}
          | {:struct, module() | nil}
          | {:timeout, timeout()}
          | {:read_ahead, pos_integer()}

  @doc """
  Parses and checks one message.

      iex> {:error, error} = Loadnorm.parse(~s({"load_topic_message": "1", "type": "delete_aset"}))
      iex> {error.code, error.path, error.offset}
      {:unknown_type, "type", 36}
      iex> error.message
      ~s[Expected a known type, found "delete_aset" (nearest: "delete_asset").]
  """
  @spec parse(raw(), [option()]) :: result()
  def parse(raw, opts \\ []) do
    case Options.new!(opts) do
      %Options{via: :nif} = options -> Local.parse(raw, options)
      options -> Remote.parse(raw, options)
    end
  end

  @doc """
  Like `parse/2`, but returns the message alone and raises the error.

      iex> Loadnorm.parse!("[]")
      ** (Loadnorm.Error) Expected a JSON object, found an array.
  """
  @spec parse!(raw(), [option()]) :: message()
  def parse!(raw, opts \\ []) do
    case parse(raw, opts) do
      {:ok, message} -> message
      {:error, error} -> raise error
    end
  end

  @doc """
  Parses a list of messages, faster than one by one. Returns a result for each, in order.

      iex> good = ~s({"load_topic_message":"1","type":"delete_asset","timestamp":1,"asset_id":"/a"})
      iex> [{:ok, message}, {:error, error}] = Loadnorm.parse_many([good, "{"])
      iex> {message.type, error.code}
      {:delete_asset, :invalid_json}
  """
  @spec parse_many([raw()], [option()]) :: [result()]
  def parse_many(raws, opts \\ []) when is_list(raws) do
    case Options.new!(opts) do
      %Options{via: :nif} = options -> Local.parse_many(raws, options)
      options -> Remote.parse_many(raws, options)
    end
  end

  @doc """
  Like `parse_many/2`, but lazy, and over any enumerable.

  The NIF takes one message at a time. The port and the node take up to `:read_ahead`, so give
  them `read_ahead: 1` for a source that trickles.

      iex> File.stream!("examples/messages.jsonl")
      ...> |> Loadnorm.stream()
      ...> |> Stream.map(fn {:ok, message} -> message.type end)
      ...> |> Enum.take(2)
      [:create_asset, :upsert_asset]
  """
  @spec stream(Enumerable.t(), [option()]) :: Enumerable.t()
  def stream(raws, opts \\ []) do
    case Options.new!(opts) do
      %Options{via: :nif} = options -> Stream.map(raws, &Local.parse(&1, options))
      options -> Remote.stream(raws, options)
    end
  end

  @doc """
  Stands in for `Toolbox.Normalizer.LoadTopic.Pipeline.parse_msg/1`.

  Takes any struct or map whose `:body` is the raw JSON, and sets its `:type`, `:timestamp` and
  `:body`. Its options come from `config :loadnorm, parse_msg: [...]`, where `:config` may also be
  the path of a file to load on first use.

  It raises on `:unavailable` and `:unknown_pipeline`. Those are no fault of the message, and the
  host would file it as a bad one.

      iex> raw = ~s({"load_topic_message":"1","type":"delete_asset","timestamp":1,"asset_id":"/a"})
      iex> Loadnorm.parse_msg(%{body: raw, from: "importer"})
      %{
        type: :delete_asset,
        timestamp: 1,
        body: %{load_topic_message: "1", asset_id: "/a"},
        from: "importer"
      }
  """
  @spec parse_msg(%{:body => raw(), optional(any()) => any()}) :: map() | {:error, Error.t()}
  def parse_msg(%{body: raw} = message) do
    case parse(raw, with_config_loaded(Application.get_env(:loadnorm, :parse_msg, []))) do
      {:ok, %{type: type, timestamp: timestamp, body: body}} ->
        put_fields(message, type, timestamp, body)

      {:error, %Error{code: code} = error} when code in [:unavailable, :unknown_pipeline] ->
        raise error

      {:error, _error} = rejection ->
        rejection
    end
  end

  defp with_config_loaded([{:config, path} | rest]) when is_binary(path),
    do: [{:config, Config.load_once!(path)} | rest]

  defp with_config_loaded([option | rest]), do: [option | with_config_loaded(rest)]
  defp with_config_loaded(rest), do: rest

  # Updating shares the struct's keys, which merging would copy.
  defp put_fields(%{type: _, timestamp: _} = message, type, timestamp, body),
    do: %{message | type: type, timestamp: timestamp, body: body}

  defp put_fields(message, type, timestamp, body),
    do: Map.merge(message, %{type: type, timestamp: timestamp, body: body})
end
