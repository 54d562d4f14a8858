defmodule Loadnorm.Flow.Error do
  @moduledoc """
  A failure in a user's code, which costs one message or one call.

    * `:code` - `:step_failed` or `:call_failed`
    * `:module`, `:phase` - where it happened, or `nil`
    * `:reason` - what came in `{:error, reason}`, the exception, `{:exit, reason}`,
      `{:throw, value}` or `{:bad_return, value}`
    * `:stacktrace` - empty unless it raised, exited or threw
    * `:original` - the message as it entered the flow, or the call's request
    * `:message` - one sentence for a person
  """

  alias Loadnorm.Flow

  defexception [:module, :phase, :reason, :original, :message, code: :step_failed, stacktrace: []]

  @type t :: %__MODULE__{
          code: :step_failed | :call_failed,
          module: Flow.name() | nil,
          phase: Flow.phase() | nil,
          reason: term(),
          stacktrace: Exception.stacktrace(),
          original: term(),
          message: String.t()
        }

  @doc false
  @spec new(term(), keyword()) :: t()
  def new(reason, fields) do
    error = struct!(%__MODULE__{reason: reason}, fields)
    who = if error.module, do: "The module #{inspect(error.module)}", else: "The application"
    where = if error.phase, do: " in the phase #{inspect(error.phase)}"
    cause = if is_exception(reason), do: Exception.message(reason), else: inspect(reason)
    %{error | message: "#{who} failed#{where}: #{cause}"}
  end

  @doc false
  @spec caught(:error | :exit | :throw, term(), Exception.stacktrace(), keyword()) :: t()
  def caught(kind, value, stacktrace, fields) do
    reason =
      if kind == :error, do: Exception.normalize(kind, value, stacktrace), else: {kind, value}

    new(reason, [stacktrace: stacktrace] ++ fields)
  end
end
