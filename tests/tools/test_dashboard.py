"""The dashboard, in a browser and without one."""

import http.client
import io
import json
import re
import shlex
import shutil
import sys

import pytest
from conftest import ROOT, One, arena, resume, serving, toy, train, written
from playwright.sync_api import expect

from arena.judge import plots
from arena.tools._results import SWEEP_MARK

pytestmark = pytest.mark.usefixtures("no_figures")


def run_as_shown(command, *flags):
    python, *module, tool = (parts := shlex.split(command))[:4]
    assert module == ["-m", "arena"] and shutil.which(python) == sys.executable
    arena(tool, *map(One, parts[4:]), *flags)


@pytest.mark.slow
def test_in_a_browser_it_opens_on_an_answer_and_keeps_up_with_the_run(tmp_path, small_run, page, monkeypatch, capsys):
    run = shutil.copytree(small_run, tmp_path / "$a$ <b>*run*")
    (tmp_path / "foreign").mkdir()
    (tmp_path / "foreign/ratings.csv").write_text("film,stars\nUp,5\n")
    (tmp_path / "foreign/conditions.json").write_text('{"weather": "fair"}')
    with serving("dashboard", tmp_path) as address:
        page.goto(address)
        page.get_by_text("The run's player, after 6,144 timesteps").wait_for()
        page.get_by_text("foreign/conditions.json is damaged").wait_for()
        run_as_shown(page.locator("code", has_text="arena evaluate").inner_text(), "--games 10 --snapshots 8")

        page.reload()
        page.get_by_text("of resamples of the games").wait_for()
        monkeypatch.setattr(sys, "stdin", io.StringIO("quit\n"))
        run_as_shown(page.locator("code", has_text="arena play").inner_text())
        assert "You are player_0" in capsys.readouterr().out

        resume(run, "--total-iterations 26")
        shutil.copytree(small_run, tmp_path / "newer").touch()
        page.get_by_text("Win rates").click()
        page.get_by_text("$a$ <b>*run* was judged at 6,144 timesteps, and now has 6,656.").wait_for()
        page.get_by_test_id("stImage").wait_for()
        assert not page.locator("b, em").count()


@pytest.mark.slow
def test_in_a_browser_every_run_can_be_told_apart_and_a_reload_keeps_the_place(tmp_path, small_run, page):
    sweep = tmp_path / "runs/Benchmark-2T1P-Discrete"
    name = "Benchmark-2T1P-Discrete/iterations_per_reload=10,num_learning_policies=all,size_population={}"
    for members in (1, 3):
        shutil.copytree(small_run, sweep / name.format(members))
    (sweep / SWEEP_MARK).write_text("grid.yaml")
    (tmp_path / "runs/args.yaml").write_text("of: another program\n")
    (tmp_path / "runs/linked").symlink_to(shutil.copytree(small_run, tmp_path / "elsewhere"))
    with serving("dashboard", tmp_path / "runs") as address:
        page.goto(address)
        page.get_by_role("combobox").click()
        (options := page.get_by_role("option")).nth(3).wait_for()
        shown = options.all_inner_texts()
        assert [text[-6:] for text in shown] == ["screte", "tion=1", "tion=3", "linked"]
        cut_off = (
            "option => [option, ...option.querySelectorAll('*')].some(one => one.scrollWidth > one.clientWidth + 1)"
        )
        assert not any(option.evaluate(cut_off) for option in options.all())
        options.first.click()
        page.locator("code", has_text="sweep grid.yaml").wait_for()  # a sweep without a report

        page.get_by_role("combobox").click()
        options.nth(1).click()
        page.get_by_text("Ratings over time").click()
        page.get_by_text("Bands are 95% intervals.").wait_for()
        page.reload()
        page.get_by_text("Bands are 95% intervals.").wait_for()
        page.get_by_text(str(sweep / name.format(1)), exact=True).wait_for()

        page.get_by_role("combobox").click()
        options.nth(2).click()
        page.get_by_text(str(sweep / name.format(3)), exact=True).wait_for()
        page.go_back()
        page.get_by_text(str(sweep / name.format(1)), exact=True).wait_for()
        expect(page.get_by_role("combobox")).to_have_value(re.compile("tion=1$"))
        page.go_back()
        page.get_by_role("heading", name="Best player").wait_for()
        expect(page.get_by_role("radio", name="Best player")).to_be_checked()


@pytest.mark.slow
def test_in_a_browser_poker_shows_its_measure_first_and_an_unfinished_result_says_so(tmp_path, page):
    run = train(tmp_path / "poker", "--env-id openspiel/kuhn_poker --total-iterations 8")
    arena("evaluate", run, "--snapshots 3 --out", out := tmp_path / "results")
    conditions = json.loads((out / "conditions.json").read_text())
    conditions["results"]["round_robin"]["finished"] = False
    (out / "conditions.json").write_text(json.dumps(conditions))
    resume(run, "--total-iterations 10")
    with serving("dashboard", out) as address:
        page.goto(f"{address}?view=Win+rates")
        page.get_by_text("Played on openspiel/kuhn_poker").wait_for()
        page.get_by_text("so it is incomplete").wait_for()
        page.get_by_text("poker was judged at 2,048 timesteps, and now has 2,560.").wait_for()
        page.get_by_test_id("stDataFrame").scroll_into_view_if_needed()
        (headers := page.locator("th")).nth(1).wait_for(state="attached")
        assert headers.all_text_contents()[:2] == ["player", "exploitability"]
        assert "nash_weight" not in headers.all_text_contents()  # of scores, where the heat map is of returns


@pytest.fixture
def page_of(monkeypatch):
    """The page for a folder, without a browser."""
    from streamlit.testing.v1 import AppTest

    def page_of(folder):
        monkeypatch.setattr(sys, "argv", ["page", str(folder)])
        return AppTest.from_file(str(ROOT / "arena/tools/dashboard_page.py"), default_timeout=60).run()

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Streamlit replaces it
    return page_of


def test_the_picker_follows_the_address(tmp_path, small_run, page_of):
    first, second = (str(shutil.copytree(small_run, tmp_path / name)) for name in "ab")
    page = page_of(tmp_path).selectbox[0].set_value(second).run()
    page.query_params["folder"] = first  # as Back does
    assert page.run().selectbox[0].value == page.text[0].value == first


def test_a_folder_with_any_one_answer_is_shown_and_its_command_completes_it(tmp_path, page_of):
    arena("evaluate random --env-id openspiel/kuhn_poker --exploitability --out", tmp_path / "exact")
    page = page_of(tmp_path / "exact")
    assert page.sidebar.radio[0].options == ["Exploitability"]
    assert page.dataframe[0].value["exploitability"][0] == pytest.approx(11 / 24, abs=1e-5)

    out = tmp_path / "mixed"
    arena("evaluate", toy("always_one"), "--background", toy("always_rock"), "--env-id", toy("dilemma"), "--out", out)
    conditions = (out / "conditions.json").read_text()
    (out / "conditions.json").write_text(conditions.replace('"finished": true', '"finished": false'))
    assert (page := page_of(out)).warning
    run_as_shown(page.code[0].value)
    assert not page.run().warning and page.dataframe[0].value["focal"][0] == 5
    assert (out / "conditions.json").read_text() == conditions


@pytest.mark.slow
def test_the_command_for_an_interrupted_sweep_finishes_it(tmp_path, page_of):
    settings = "env: openspiel/kuhn_poker\n  num_samples: 2\n  stop: {training_iteration: 1}"
    (grid := tmp_path / "grid.yaml").write_text(f"poker:\n  {settings}\n")
    for flag in ("--index 0", "--report"):
        arena("sweep", grid, "--run-dir", tmp_path / "out", flag)
    page = page_of(tmp_path / "out").selectbox[0].set_value(str(tmp_path / "out")).run()
    assert page.warning
    run_as_shown(page.code[0].value)
    assert not (page.run().warning or page.exception)
    assert page.dataframe[0].value[["ranked_by", "seeds"]].values.tolist() == [["exploitability", 2]]
    assert not page.sidebar.radio[0].set_value("Across seeds").run().warning


def test_each_offered_command_fills_its_view_and_numbers_are_numbers(tmp_path, page_of):
    run = train(tmp_path / "run", "--env-id", One(written("Stones")), "--num-workers 0 --total-iterations 4")
    page = page_of(run)
    assert page.sidebar.radio[0].options == ["Best player", "Win rates", "Ratings over time", "UCT strength"]
    for view in ("Win rates", "UCT strength"):
        (offer,) = page.sidebar.radio[0].set_value(view).run().code
        run_as_shown(offer.value, "--games 4 --mcts-cap 8 --num-workers 0")
        assert not (page.run().code or page.exception or page.warning)
        assert page.dataframe[0].value["elo" if view == "Win rates" else "threshold"].dtype.kind in "if"
    assert not page.sidebar.radio[0].set_value("Ratings over time").run().code


def test_a_member_keeps_its_colour_and_names_are_shortened_where_they_agree():
    assert plots.colour_of("policy_0/member_1") == plots.colour_of("p0/m1/iteration_8")
    assert plots.colour_of("policy_0/member_1") != plots.colour_of("policy_0/member_2")
    names = [f"a_long_experiment/learning_rate=0.001,num_envs=2048,seed={seed},width=128,depth=2" for seed in (1, 2)]
    first, second = plots.shortened(names)
    assert "seed=1" in first and "seed=2" in second and len(first) < len(names[0]) / 2


def test_the_dashboard_stays_on_this_machine(small_run, monkeypatch):
    started = []
    monkeypatch.setenv("PYTHONPATH", "")
    monkeypatch.setattr("os.execv", lambda _, command: started.extend(command))
    monkeypatch.setattr("socket.create_server", lambda _: io.StringIO())
    arena("dashboard", small_run)
    assert {"--server.address=127.0.0.1", "--browser.gatherUsageStats=false"} <= set(started)


@pytest.mark.slow
def test_the_dashboard_answers_only_to_this_machines_names(tmp_path):
    def status(address, name):
        connection = http.client.HTTPConnection(address.removeprefix("http://"))
        host = f"{name}:{connection.port}"
        headers = {"Host": host, "Origin": f"http://{host}", "Connection": "Upgrade", "Upgrade": "websocket"}
        headers |= {"Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "A" * 22 + "=="}
        connection.request("GET", "/_stcore/stream", headers=headers)  # by which the page gets all that it shows
        return connection.getresponse().status

    with serving("dashboard", tmp_path) as address:
        assert [status(address, name) for name in ("127.0.0.1", "localhost", "elsewhere.example")] == [101, 101, 403]
