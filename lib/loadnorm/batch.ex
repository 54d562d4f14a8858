defmodule Loadnorm.Batch do
  @moduledoc """
  What a subscription made of some records of its input. Each list is in the input's order, and at
  least one of them has something.

    * `:messages` - the structs to pass on, with `origin` and `from` set
    * `:errors` - the records that were rejected. `:payload` is `nil` for one past the size limit,
      and for a message that failed in a `Loadnorm.Flow`
    * `:jitter` - the messages with a big delay: their own `:timestamp`, the signed `:delay` in
      milliseconds, and the `:action`. An adjusted one is in `:messages` too

  `:node` and `:receipt` are for `Loadnorm.ack/2`.
  """

  defstruct messages: [], errors: [], jitter: [], node: nil, receipt: nil

  @type rejection :: %{
          origin: Loadnorm.Message.origin(),
          payload: binary() | nil,
          error: Loadnorm.Error.t() | Loadnorm.Flow.Error.t()
        }

  @type jitter :: %{
          origin: Loadnorm.Message.origin(),
          payload: binary(),
          timestamp: integer(),
          delay: integer(),
          action: :adjust | :discard
        }

  @type t :: %__MODULE__{
          messages: [Loadnorm.message()],
          errors: [rejection()],
          jitter: [jitter()],
          node: node(),
          receipt: term()
        }
end
