defmodule Loadnorm.Raw do
  @moduledoc false

  @doc """
  Flattens iodata, which the VM does without holding up a scheduler.

  Any other term becomes `nil`. The C code refuses that, so every transport words it alike.
  """
  @spec flatten(term()) :: binary() | nil
  def flatten(raw) when is_binary(raw), do: raw

  def flatten(raw) do
    IO.iodata_to_binary(raw)
  rescue
    ArgumentError -> nil
  end
end
