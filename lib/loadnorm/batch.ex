defmodule Loadnorm.Batch do
  @moduledoc """
  What a subscription made of some records of its input. At least one of the lists has something,
  unless the subscription has `:tick`.

    * `:messages` - the structs to pass on, with `origin` and `from` set
    * `:errors` - the records that were rejected. `:payload` is `nil` for one past the size limit,
      and for a message that failed in a `Loadnorm.Flow`
    * `:jitter` - the messages with a big delay, and repeats: their own `:timestamp`, the signed `:delay` in
      milliseconds, and the `:action`. An adjusted one is in `:messages` too
    * `:watermark` - a time that no later message of the stream will be below. It is `nil` until
      there is one, and always if a pipeline has the policy `pass`
    * `:position` - a binary to store, and to give as `from: {:position, position}`

  `:node` and `:receipt` are for `Loadnorm.ack/2`.
  """

  defstruct messages: [],
            errors: [],
            jitter: [],
            watermark: nil,
            position: nil,
            node: nil,
            receipt: nil

  @type rejection :: %{
          origin: Loadnorm.Message.origin(),
          payload: binary() | nil,
          error: Loadnorm.Error.t() | Loadnorm.Flow.Error.t()
        }

  @type jitter :: %{
          origin: Loadnorm.Message.origin(),
          payload: binary(),
          timestamp: integer() | nil,
          delay: integer(),
          action: :adjust | :discard | :duplicate
        }

  @type t :: %__MODULE__{
          messages: [Loadnorm.message()],
          errors: [rejection()],
          jitter: [jitter()],
          watermark: integer() | nil,
          position: binary(),
          node: node(),
          receipt: term()
        }
end
