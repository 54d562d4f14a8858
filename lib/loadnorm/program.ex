defmodule Loadnorm.Program do
  @moduledoc false
  # Starts the `loadnorm` program on behalf of a server.

  @spec path() :: Path.t()
  def path do
    Application.get_env(:loadnorm, :program) || Application.app_dir(:loadnorm, "priv/loadnorm")
  end

  @doc "With no config the program gets an empty one, or it would look in the working folder."
  @spec config_arguments(Path.t() | nil) :: [String.t()]
  def config_arguments(nil), do: ["--config", "/dev/null"]

  def config_arguments(path) when is_binary(path) or is_list(path),
    do: ["--config", Path.expand(path)]

  def config_arguments(other),
    do:
      raise(
        ArgumentError,
        "expected :config to be the path of a config.ini, got: #{inspect(other)}"
      )

  @spec open([String.t()], list()) :: {:ok, port()} | {:error, Loadnorm.Error.t()}
  def open(arguments, options) do
    {:ok,
     Port.open({:spawn_executable, path()}, [:binary, :exit_status, args: arguments] ++ options)}
  rescue
    error in [ErlangError, SystemLimitError] ->
      {:error, Loadnorm.Error.unavailable("Cannot run #{path()}: #{Exception.message(error)}.")}
  end
end
