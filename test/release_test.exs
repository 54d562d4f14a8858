defmodule Loadnorm.ReleaseTest do
  # The project as a dependency of another.
  use ExUnit.Case, async: true

  import Loadnorm.Test.{Builds, Samples}

  @moduletag :tmp_dir
  @moduletag timeout: 300_000

  setup :copy_package

  test "a project that depends on this one by git keeps its own struct, also in a release",
       context do
    commit(context.copy)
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
end
