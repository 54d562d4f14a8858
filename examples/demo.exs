# `make demo`: sends two example files to the C node over Erlang distribution.

# In Altworx the host defines this module.
defmodule Toolbox.Message do
  defstruct [:type, :timestamp, :body, :from, :origin]
end

node = :loadnorm@localhost

{:ok, supervisor} =
  Supervisor.start_link([{Loadnorm.Node, config: "config/config.ini", name: node}],
    strategy: :one_for_one
  )

IO.puts("#{node()} is connected to the C node #{node}.\n")

["examples/messages.jsonl", "examples/mistake.jsonl"]
|> Stream.flat_map(&File.stream!/1)
|> Loadnorm.stream(via: {:node, node}, pipeline: "reality_network_updates_1")
|> Enum.each(fn
  {:ok, message} -> IO.inspect(message)
  {:error, error} -> IO.inspect(error, label: "\nRejected")
end)

Supervisor.stop(supervisor)
IO.puts("\nThe C node has stopped.")
