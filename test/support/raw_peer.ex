defmodule Loadnorm.Test.RawPeer do
  @moduledoc false
  # Speaks Erlang distribution by hand on loopback, to do what a VM would not: stall, stop reading,
  # or send a wrong frame.

  # The capabilities that OTP 25 and later demand of a peer.
  @flags 0x4_0707_0F94 + 0x100_0000_0000

  def open(port) do
    {:ok, socket} = :gen_tcp.connect({127, 0, 0, 1}, port, [:binary, active: false, packet: 2])
    socket
  end

  def connect(port, cookie) do
    socket = open(port)
    name = "raw@localhost"
    :ok = :gen_tcp.send(socket, <<?N, @flags::64, 1::32, byte_size(name)::16, name::binary>>)
    {:ok, "sok"} = read(socket)
    {:ok, <<?N, _flags::64, challenge::32, _::binary>>} = read(socket)
    :ok = :gen_tcp.send(socket, [<<?r, 0::32>>, :erlang.md5("#{cookie}#{challenge}")])

    with {:ok, <<?a, _digest::binary>>} <- read(socket),
         :ok <- :inet.setopts(socket, packet: :raw),
         do: {:ok, socket}
  end

  def frame(bytes), do: IO.iodata_to_binary([<<IO.iodata_length(bytes)::32>>, bytes])

  def send_bytes(message),
    do: [?p | Enum.map([{6, self(), :"", :loadnorm}, message], &:erlang.term_to_binary/1)]

  def call_bytes(tag, request), do: send_bytes({:"$gen_call", {self(), tag}, request})
  def call(tag, request), do: frame(call_bytes(tag, request))

  @doc "The next `{tag, reply}`, `:tick` or `:closed`."
  def next(socket) do
    with {:ok, <<size::32>>} when size > 0 <- read(socket, 4),
         {:ok, <<?p, terms::binary>>} <- read(socket, size) do
      {_control, used} = :erlang.binary_to_term(terms, [:used])
      :erlang.binary_to_term(binary_part(terms, used, size - 1 - used))
    else
      {:ok, <<0::32>>} -> :tick
      {:error, :closed} -> :closed
    end
  end

  def next_reply(socket), do: with(:tick <- next(socket), do: next_reply(socket))

  defp read(socket, size \\ 0), do: :gen_tcp.recv(socket, size, 20_000)
end
