defmodule Loadnorm.Error do
  @moduledoc """
  Why a message or a call was refused.

    * `:code` - the kind of fault, to match on
    * `:path` - the field, dotted, or `nil`
    * `:offset` - bytes into the message, or `nil`
    * `:message` - one sentence for a person
  """

  defexception [:code, :path, :offset, :message]

  @type code ::
          :invalid_json
          | :not_an_object
          | :missing_field
          | :wrong_type
          | :invalid_value
          | :unknown_field
          | :unsupported_version
          | :unknown_type
          | :too_large
          | :too_deep
          | :unknown_pipeline
          | :bad_request
          | :unavailable
          | :refused
          | :position_lost

  @type t :: %__MODULE__{
          code: code(),
          path: String.t() | nil,
          offset: non_neg_integer() | nil,
          message: String.t()
        }

  @doc false
  @spec from_row({code(), String.t() | nil, non_neg_integer() | nil, String.t()}) :: t()
  def from_row({code, path, offset, message}),
    do: %__MODULE__{code: code, path: path, offset: offset, message: message}

  @doc false
  @spec unavailable(String.t()) :: t()
  def unavailable(message), do: %__MODULE__{code: :unavailable, message: message}
end
