defmodule Loadnorm.Application do
  @moduledoc false

  use Application

  @impl true
  def start(_type, _arguments),
    do: Supervisor.start_link([Loadnorm.Flow.Groups], strategy: :one_for_one)
end
