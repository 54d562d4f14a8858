defmodule Loadnorm.BuildTest do
  # Building the project as its users do.
  use ExUnit.Case, async: true

  import Loadnorm.Test.Samples

  alias Loadnorm.Test.{Program, Topics}

  @moduletag :tmp_dir
  @moduletag timeout: 300_000

  setup %{tmp_dir: folder} do
    copy = Path.join(folder, "loadnorm")
    File.mkdir_p!(Path.join(copy, "priv"))

    for part <- ~w(Makefile mix.exs c_src config examples lib scripts priv/schemas),
        do: File.cp_r!(part, Path.join(copy, part))

    %{copy: copy}
  end

  defp succeed(line, folder) do
    result = Program.shell("unset MIX_ENV MAKEFLAGS MAKELEVEL; #{line}", folder)
    assert result.status == 0, result.out <> result.err
    result
  end

  test "a project that depends on this one by git keeps its own struct", context do
    succeed(
      "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm Copy",
      context.copy
    )

    host = Path.join(context.tmp_dir, "the host")
    File.mkdir_p!(Path.join(host, "lib"))

    write!(host, "mix.exs", """
    defmodule Host.MixProject do
      use Mix.Project
      def project, do: [app: :host, version: "1.0.0", deps: [{:loadnorm, git: "file://#{context.copy}"}]]
    end
    """)

    write!(host, "lib/message.ex", """
    defmodule Toolbox.Message do
      defstruct [:type, :timestamp, :body, :from, :origin]
    end
    """)

    write!(host, "try.exs", """
    %Toolbox.Message{type: :delete_asset, timestamp: 7, from: "here", body: %{asset_id: "/a"}} =
      Loadnorm.parse_msg(%Toolbox.Message{body: #{inspect(deletion(7))}, from: "here"})

    {:ok, port} = Loadnorm.Port.start_link()
    IO.puts(Loadnorm.parse!(#{inspect(deletion())}, via: {:port, port}).type)
    """)

    assert %{out: out, err: err} = succeed("mix deps.get && mix compile && mix run try.exs", host)
    assert out =~ ~r/^delete_asset$/m
    refute out <> err =~ "warning"
  end

  test "the demo prints structs and a rejection", %{copy: copy} do
    %{out: out} = succeed("HOME=$PWD make -j2 demo", copy)
    refute File.exists?(Path.join(copy, ".erlang.cookie"))
    assert length(Regex.scan(~r/%Toolbox.Message\{/, out)) == 5
    assert out =~ "Rejected: %Loadnorm.Error{"
  end

  test "without librdkafka and libmicrohttpd, files work and the rest says what is missing", %{
    copy: copy
  } do
    for header <- ["librdkafka/rdkafka.h", "microhttpd.h"] do
      File.mkdir_p!(Path.dirname(Path.join(copy, header)))
      write!(copy, header, "#error as good as absent\n")
    end

    succeed("make -j2 CPPFLAGS=-I. CFLAGS=-O0", copy)
    assert succeed("ldd priv/loadnorm", copy).out =~ ~r/\A(?!.*(rdkafka|microhttpd))/s
    Topics.configure(copy, "[loadnorm]\nmetrics = 127.0.0.1:0\n")
    Topics.append(copy, "in", [deletion()])
    assert succeed("priv/loadnorm run --once --metrics off", copy).err =~ "1 normalized"
    assert %{status: 2, err: err} = Program.shell("priv/loadnorm run --once", copy)
    assert err =~ "built without libmicrohttpd"
    Topics.configure(copy, "[loadnorm.kafka]\nbootstrap.servers = 127.0.0.1:1\n")
    assert %{status: 2, err: err} = Program.shell("priv/loadnorm run --once", copy)
    assert err =~ "built without librdkafka"
  end

  test "a missing library is named with its package, and nothing is built", %{copy: copy} do
    write!(copy, "yaml.h", "#error as good as absent\n")
    assert %{status: 2, err: err} = Program.shell("make CPPFLAGS=-I.", copy)
    assert err =~ "yaml.h (Debian package libyaml-dev)"
    assert Path.wildcard(Path.join(copy, "build/**/*.o")) == []
  end
end
