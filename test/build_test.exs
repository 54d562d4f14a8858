defmodule Loadnorm.BuildTest do
  # Building the project as its users do.
  use ExUnit.Case, async: true

  import Loadnorm.Test.Samples

  alias Loadnorm.Test.{Program, Topics}

  @moduletag :tmp_dir
  @moduletag timeout: 300_000

  @commit "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm Copy"

  @optional_headers ["librdkafka/rdkafka.h", "microhttpd.h"]

  # Only what a Hex package would have.
  setup %{tmp_dir: folder} do
    copy = Path.join(folder, "loadnorm")
    for part <- ~w(priv config), do: File.mkdir_p!(Path.join(copy, part))

    for part <- Mix.Project.config()[:package][:files],
        do: File.cp_r!(part, Path.join(copy, part))

    %{copy: copy}
  end

  defp succeed(line, folder) do
    result =
      Program.shell("unset MIX_ENV MAKEFLAGS MAKELEVEL; export CFLAGS=-O0; #{line}", folder)

    assert result.status == 0, result.out <> result.err
    result
  end

  # From a compiler that is given -I.
  defp hide_headers(copy, headers) do
    for header <- headers do
      File.mkdir_p!(Path.dirname(Path.join(copy, header)))
      write!(copy, header, "#error as good as absent\n")
    end
  end

  defp assert_refused(copy, cause) do
    for command <- ["check", "run --once"] do
      assert %{status: 2, err: err} = Program.shell("priv/loadnorm #{command}", copy)
      assert err =~ cause
    end
  end

  test "a project that depends on this one by git keeps its own struct, also in a release",
       context do
    succeed(@commit, context.copy)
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

    succeed(
      "mix release --path full && export LOADNORM_KAFKA=no LOADNORM_METRICS=no && " <>
        "mix deps.compile loadnorm --force && mix release --path bare",
      host
    )

    moved = Path.join(context.tmp_dir, "moved")
    succeed("mkdir ../moved && mv full bare try.exs ../moved && rm -rf ../loadnorm ./*", host)

    for {release, has_libraries?} <- [full: true, bare: false] do
      assert succeed(~s[#{release}/bin/host eval 'Code.eval_file("try.exs")'], moved).out ==
               "delete_asset\n"

      libraries = succeed("ldd #{release}/lib/loadnorm-*/priv/loadnorm", moved).out
      assert libraries =~ ~r/rdkafka|microhttpd/ == has_libraries?
    end
  end

  test "the tarball builds and installs, with a manual page, completion and a unit", context do
    succeed("#{@commit} && make dist && tar -xzf build/loadnorm-*.tar.gz -C ..", context.copy)
    make = ~S|make -C loadnorm-[0-9]* -j2 PREFIX=/opt/n DESTDIR="$PWD/stage"|
    succeed("#{make} install", context.tmp_dir)
    prefix = Path.join(context.tmp_dir, "stage/opt/n")
    program = "'#{prefix}/bin/loadnorm'"

    assert succeed("cd /; echo '#{deletion()}' | #{program} normalize", prefix).out =~
             "delete_asset"

    assert %{out: page, err: ""} =
             succeed("groff -man -ww -Tascii -P-cbou share/man/man1/loadnorm.1", prefix)

    assert page =~ ~r/loadnorm route .*-c, --config FILE\s+the config/s

    assert File.read!("#{prefix}/share/doc/loadnorm/loadnorm.service") =~
             "ExecStart=/opt/n/bin/loadnorm run"

    for {words, expected} <- [
          {"rep", "replay"},
          {"normalize --thr", "--threads"},
          {"normalize --co", "--config"},
          {"position -c config.ini re", "reset"},
          {"schema show lev", "leverege"},
          {"run -c #{altworx_config()} rea", altworx_pipeline()}
        ] do
      write!(prefix, "complete", """
      . share/bash-completion/completions/loadnorm
      COMP_WORDS=(bin/loadnorm #{words})
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      _loadnorm bin/loadnorm "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
      rm complete; echo "${COMPREPLY[@]}"
      """)

      assert succeed("bash complete", prefix).out == expected <> "\n"
    end

    assert succeed("#{make} uninstall >&2 && find stage -type f ! -name .stderr", context.tmp_dir).out ==
             ""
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
    hide_headers(copy, @optional_headers)
    %{out: out} = succeed("make -j2 CPPFLAGS=-I. CFLAGS=-O0", copy)
    assert out =~ ~r/Left out Kafka: .*librdkafka-dev\nLeft out metrics: .*libmicrohttpd-dev/
    assert succeed("priv/loadnorm --version", copy).out =~ "without Kafka, without metrics"
    refute succeed("readelf -d priv/loadnorm_nif.so", copy).out =~ "libz."
    assert succeed("ldd priv/loadnorm", copy).out =~ ~r/\A(?!.*(rdkafka|microhttpd))/s
    Topics.configure(copy, "[loadnorm]\nmetrics = 127.0.0.1:0\n")
    Topics.append(copy, "in", [deletion()])
    assert succeed("priv/loadnorm run --once --metrics off", copy).err =~ "1 normalized"
    assert_refused(copy, "built without libmicrohttpd")
    Topics.configure(copy, "[loadnorm.kafka]\nbootstrap.servers = 127.0.0.1:1\n")
    assert_refused(copy, "built without librdkafka")
  end

  test "setup installs the optional libraries too, unless they are declined", %{copy: copy} do
    hide_headers(copy, ["zlib.h" | @optional_headers])
    File.mkdir!(Path.join(copy, "bin"))

    for {name, script} <- ["apt-get": ~S(echo "apt-get $*"), sudo: ~S(exec "$@")],
        do: File.chmod!(write!(copy, "bin/#{name}", "#!/bin/sh\n#{script}\n"), 0o755)

    install = ~S(PATH="$PWD/bin:$PATH" CPPFLAGS=-I. scripts/packages install all)

    assert succeed(install, copy).out =~
             ~r/^apt-get install .* zlib1g-dev librdkafka-dev libmicrohttpd-dev$/m

    assert succeed("LOADNORM_KAFKA=no #{install}", copy).out =~
             ~r/^apt-get install .* zlib1g-dev libmicrohttpd-dev$/m
  end

  test "a missing library is named with its package, and nothing is built", %{copy: copy} do
    hide_headers(copy, ["yaml.h"])
    assert %{status: 2, err: err} = Program.shell("make CPPFLAGS=-I.", copy)
    assert err =~ "yaml.h (Debian package libyaml-dev)"
    assert Path.wildcard(Path.join(copy, "build/**/*.o")) == []
  end
end
