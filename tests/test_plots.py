"""Pictures put the right things in the right places, and `--plot` saves them."""

import dataclasses
import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from matplotlib.collections import QuadMesh

import shapewatch as sw
from shapewatch.connectors.cli.options import Output
from shapewatch.connectors.cli.picture import _Tape
from shapewatch.connectors.files import joined
from shapewatch.connectors.plots import plot
from shapewatch.connectors.plots.canvas import Mark, draw_marks
from shapewatch.connectors.plots.trace import Trace
from shapewatch.feed import Chunk
from support import machine, run_program

matplotlib.use("agg")

SEARCHES = {
    "discords": lambda x: sw.discords(x, range(30, 40)),
    "match": lambda x: sw.match(x, {"_a$b^$": machine(40), "other": machine(90)[30:]}, top=2),
    "snippets": lambda x: sw.snippets(x, 60, top=2),
    "join": lambda x: sw.join(x, x, top=3),
    "alerts": sw.alerts,
}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def faulty():
    values = machine(3000)
    values[2500:2530] = np.linspace(-6, 6, 30)
    return values


def picture(kind, series, **options):
    result = SEARCHES[kind](series)
    return result, plot(result, *[series] * (1 + (kind == "join")), **options)


def coloured_spans(ax):
    """Return where the lines drawn over the series begin and end."""
    return {(line.get_xdata()[0], line.get_xdata()[-1]) for line in ax.lines[1:]}


def test_discords_are_marked_and_mapped(faulty):
    result, figure = picture("discords", faulty)
    best = result.best(3)
    assert coloured_spans(figure.axes[0]) == set(
        zip(best.start, best.start + best.length - 1, strict=True)
    )
    [mesh] = (each for each in figure.axes[1].collections if isinstance(each, QuadMesh))
    np.testing.assert_allclose(mesh.get_array().max(1), result.distance / np.sqrt(result.length))
    assert (
        abs(mesh.get_array()[0].argmax() / mesh.get_array().shape[1] * 3000 - result.start[0]) < 20
    )


def test_the_query_is_laid_over_its_occurrence(faulty):
    result = sw.match(faulty, 5 * faulty[700:760] + 100)
    laid = plot(result, faulty).axes[1].lines[-1]
    np.testing.assert_array_equal(laid.get_xdata(), np.arange(700, 760))
    np.testing.assert_allclose(laid.get_ydata(), faulty[700:760])


def test_the_regime_band_changes_where_the_signal_does():
    t = np.arange(2000)
    series = np.where(t < 1200, np.sin(t / 3), t % 25 / 12) + 0.01 * machine(2000)
    band = picture("snippets", series)[1].axes[1]
    ends = sorted(bars.get_paths()[0].vertices[:, 0].max() for bars in band.collections)
    assert ends == pytest.approx([1200, 2000], abs=60)


def test_pairs_are_linked_from_a_to_b(faulty):
    result = sw.join(faulty, faulty[500:], top=3)
    links = plot(result, faulty, faulty[500:]).artists
    assert [link.xy1[0] - link.xy2[0] for link in links] == [500] * 3


def test_alerts_are_marked(faulty):
    result, figure = picture("alerts", faulty)
    assert any(2400 < start < 2530 for start in result.start)
    assert coloured_spans(figure.axes[0]) == set(zip(result.start, result.end - 1, strict=True))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_alerts_shown_do_not_depend_on_the_unit(faulty, unit):
    start = np.arange(1, 7) * 400
    result = dataclasses.replace(
        sw.alerts(faulty),
        at=start + 31,
        start=start,
        end=start + 32,
        cause=np.array(["shape"] * 3 + ["raw", "high", "low"]),
        score=np.array([5, 3, 4, unit, 3 * unit, 2 * unit]),
    )
    close_ups = plot(result, faulty).axes[1:]
    assert [ax.get_title("left")[0] for ax in close_ups] == ["1", "3", "5", "6"]


def test_numbers_stay_apart_and_above_the_axes():
    ax = pyplot.subplots()[1]
    draw_marks(ax, Trace(np.zeros(1001)), [Mark(990 + n, 1000, "red", f"{n}") for n in range(4)])
    assert [text.get_position()[0] for text in ax.texts] == [940, 960, 980, 1000]


@pytest.mark.parametrize(
    ("start", "hours", "corner"),
    [
        ("2013-12-03 09:00", 6, "03 Dec 2013"),
        ("2013-12-03 15:00", 18, "2013"),
        ("2013-12-03", 24 * 80, "2013 to 2014"),
    ],
)
def test_the_date_in_the_corner_holds_for_every_tick(start, hours, corner):
    figure, ax = pyplot.subplots()
    Trace(pd.Series(0.0, pd.date_range(start, periods=hours, freq="h"))).overview(ax)
    figure.draw_without_rendering()
    assert ax.xaxis.get_offset_text().get_text() == corner


@pytest.mark.parametrize("kind", SEARCHES)
def test_own_axes_real_times_and_names_that_look_like_mathematics(kind, faulty):
    index = pd.date_range("2024-03-01", periods=len(faulty), freq="min", tz="Asia/Tokyo")
    faulty[100:110], faulty[200] = np.nan, np.inf
    series = pd.Series(faulty, index, name="cost $_{ in $\0")
    figure, (other, ax) = pyplot.subplots(2, figsize=(9, 7), layout="constrained")
    assert picture(kind, series, ax=ax)[1] is figure
    assert not other.lines
    assert ax.get_xlim() == pytest.approx(dates.date2num(index[[0, -1]]), abs=1e-6)
    assert "cost $_{ in $" in ax.get_ylabel()
    with warnings.catch_warnings(action="error"):
        figure.savefig(io.BytesIO(), format="svg")
        picture(kind, series)[1].savefig(io.BytesIO(), format="svg")


@pytest.mark.parametrize("kind", ["discords", "match", "join", "alerts"])
def test_a_series_with_nothing_to_find(kind):
    result, figure = picture(kind, np.full(300, np.nan))
    assert not len(result)
    assert figure.get_suptitle().startswith("No ")


@pytest.mark.parametrize("timed", [False, True])
def test_no_spike_is_lost_in_a_long_series(timed):
    values = np.zeros(1_000_003)
    spikes = {0: 3, 123_457: 9, 500_001: -7, 700_000: 5, 1_000_002: 4}
    values[650_000:750_000] = np.nan
    values[list(spikes)] = list(spikes.values())
    ax = pyplot.subplots()[1]
    Trace(values, np.arange(len(values)) ** 1.2 if timed else None).overview(ax)
    line, dots = ax.lines
    assert len(line.get_ydata()) < 10_000
    assert set(spikes.values()) <= set(line.get_ydata())
    assert set(dots.get_ydata()) == {5}  # alone among missing points


def test_stray_times_stand_still_and_many_give_way_to_positions():
    times = np.datetime64("2024-01-01", "ns") + np.arange(100) * np.timedelta64(1, "D")
    times[[0, 50]], times[60] = np.datetime64("NaT"), times[5]
    x = Trace(np.zeros(100), times).x(np.arange(100))
    assert np.flatnonzero(np.diff(x) != 1).tolist() == [0, 49, 50, 59, 60]
    assert Trace(np.zeros(100), times[::-1]).x([0, 99]).tolist() == [0, 99]


def test_durations_get_ticks_at_round_clock_times():
    ax = pyplot.subplots()[1]
    Trace(np.zeros(2400), np.arange(45_000, 47_400).astype("m8[s]")).overview(ax)
    assert {"12:35:00", "13:00:00"} < {label.get_text() for label in ax.get_xticklabels()}


def test_an_operator_with_too_few_points():
    operator = sw.SnippetOperator(60)
    operator.push([1.0])
    assert plot(operator.result(), [1.0]).get_suptitle() == "No typical shapes"


def test_the_end_of_a_stream(faulty):
    operator = sw.DiscordOperator(32, history=1000)
    operator.push(faulty)
    first, points = operator.kept()
    result = operator.result()
    ax = plot(result, points.values, first=first).axes[0]
    assert coloured_spans(ax) == {(result.start[0], result.start[0] + 31)}
    with pytest.raises(ValueError, match="the one that was searched"):
        plot(result, points.values)
    with pytest.raises(TypeError, match="Discords and 2 series"):
        plot(result, faulty, faulty)


def test_an_endless_pipe_keeps_its_last_points_only():
    tape = _Tape(most=3000)
    for _ in tape.record(Chunk(np.array([n])) for n in range(9000)):
        assert len(tape.chunks) < 1100
    assert 9000 - 3000 - 2048 < tape.first <= 9000 - 3000
    assert joined(tape.chunks).values.tolist() == list(range(tape.first, 9000))


@pytest.mark.parametrize(
    ("command", "sources", "name", "start"),
    [("watch", 1, "a.PNG", b"\x89PNG"), ("join", 2, "a.pdf", b"%PDF")],
)
def test_commands_save_a_picture(tmp_path, faulty, command, sources, name, start):
    np.savetxt(source := tmp_path / "x.txt", faulty)
    done = run_program(command, *[source] * sources, "--plot", tmp_path / name)
    assert (done.returncode, bool(done.stdout)) == (0, True)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_a_pipe_is_drawn_under_its_column_name(tmp_path, faulty):
    text = "flow $x$\n" + "\n".join(map(str, faulty))
    run_program("discords", "-", "--lengths", "32", "--plot", tmp_path / "a.svg", input=text)
    assert "flow $x$" in (tmp_path / "a.svg").read_text()


def test_a_bad_path_is_refused_before_the_source_is_read(tmp_path):
    done = run_program("discords", "absent.txt", "--lengths", "32", "--plot", "a.jpg")
    assert (done.returncode, ".png, .svg or .pdf" in done.stderr) == (2, True)
    with pytest.raises(ValueError, match="no folder"):
        Output(plot=tmp_path / "absent" / "a.png")
    (tmp_path / "a.png").mkdir()
    with pytest.raises(ValueError, match="cannot be written"):
        Output(plot=tmp_path / "a.png")
