defmodule Loadnorm.Distribution do
  @moduledoc false
  # What in this VM's distribution may keep it from a C node, which speaks only plain TCP over IPv4
  # and is found through epmd.

  @default_epmd_port ~c"4369"

  @doc "The port on which this VM asks epmd. `erl` turns `ERL_EPMD_PORT` into this flag."
  @spec epmd_port() :: charlist()
  def epmd_port, do: List.first(flag(:epmd_port), @default_epmd_port)

  @doc "The end of a sentence that says why the VM cannot connect to `name`, or else `nil`."
  @spec obstacle(node()) :: String.t() | nil
  def obstacle(name) do
    cond do
      flag(:proto_dist) != [] and ~c"inet_tcp" not in flag(:proto_dist) ->
        "this VM has #{show(:proto_dist)}, and a C node speaks only plain TCP over IPv4, with " <>
          "no TLS or IPv6; use the NIF or a port"

      Node.alive?() and long?(name) != long?(node()) ->
        "both hosts must have a dot, or neither"

      flag(:erl_epmd_port) != [] ->
        "this VM has #{show(:erl_epmd_port)}, so it looks for every node on that port, and not " <>
          "where epmd says"

      flag(:epmd_module) not in [[], [~c"erl_epmd"]] ->
        "this VM has #{show(:epmd_module)}, and a C node registers only with epmd"

      true ->
        nil
    end
  end

  @spec long?(node()) :: boolean()
  def long?(name), do: Atom.to_string(name) =~ ~r/@.*\./

  defp show(name), do: Enum.join(["-#{name}" | flag(name)], " ")

  defp flag(name) do
    case :init.get_argument(name) do
      {:ok, [values | _repeats]} -> values
      :error -> []
    end
  end
end
