from xml.etree import ElementTree

import matplotlib
import pytest

from report.made_up import HALVED, finding, matrix, timed
from torchwhen.model.results import Change
from torchwhen.report.grid import grids
from torchwhen.report.measures import kernels
from torchwhen.report.plots import plot_svg

pytestmark = pytest.mark.filterwarnings("error")


def svg(*cells, metric="time", **fields):
    results = matrix(*cells, kernel=True, **fields)
    return plot_svg(kernels(results, grids(results))[0], metric)


def texts(plot):
    return [text.text for text in ElementTree.fromstring(plot).findall(".//{*}text")]


def paths(plot, kind):
    return ElementTree.fromstring(plot).findall(f".//*[@class='{kind}']/{{*}}path")


def test_each_variant_has_a_line_and_only_repeated_samples_have_a_bar():
    plot = svg(timed("1.0.0", 1, 2), timed("1.1.0", 1), timed("1.0.0", 3, variant="deep"))
    assert (len(paths(plot, "medians")), len(paths(plot, "intervals"))) == (2, 1)
    assert {"default", "deep"} <= set(texts(plot))


def test_a_line_breaks_at_a_wrong_result():
    plot = svg(timed("1.0.0", 1), timed("1.1.0", 0.1, outcome="wrong"), timed("1.2.0", 1))
    assert "L" not in paths(plot, "medians")[0].get("d")


def test_a_failure_is_crossed_and_each_release_tells_its_value():
    plot = svg(timed("1.0.0", 1, 3), timed("1.1.0", 0.1, outcome="wrong"))
    root = ElementTree.fromstring(plot)
    assert [tip.text for tip in root.findall(".//{*}title")] == ["1.0.0\n2 s", "1.1.0\nwrong"]
    (cross,) = root.findall(".//*[@class='failures']//{*}use")
    strip = root.findall(".//*[@class='tips']/*")[1]
    middle = float(strip.get("x")) + float(strip.get("width")) / 2
    assert float(cross.get("x")) == pytest.approx(middle, abs=0.2)


def test_only_the_steps_of_this_metric_and_device_are_marked():
    changes = [Change(kind="faster", before="1.0.0", after="1.0.1", step=HALVED)]
    findings = [
        finding(metric="time", variant="deep", changes=changes),
        finding(metric="memory", changes=changes),
        finding(metric="time", device="cuda", changes=changes),
    ]
    plot = svg(timed("1.0.0", 2, variant="deep"), findings=findings)
    assert len(paths(plot, "step")) == 1
    assert {"deep: faster 0.5x", "1.0.1"} <= set(texts(plot))


def test_names_stay_text():
    plot = svg(timed("1.0.0", 1, case="$\\bad{$ <b>\udcff\uffff", variant="_$x$ 卷积"))
    assert {"$\\bad{$ <b>\ufffd\ufffd on cpu: time", "_$x$ 卷积"} <= set(texts(plot))


@pytest.mark.parametrize(("peak", "log"), [(0, False), (-4096, False), (1e9, True)])
def test_the_scale_is_logarithmic_only_for_wide_positive_values(peak, log):
    cells = timed("1.0.0", 1, peak=peak), timed("1.1.0", 1, peak=min(peak, 1e6))
    assert ("log scale" in svg(*cells, metric="memory")) == log


def test_the_users_matplotlib_settings_change_nothing():
    usual = svg(timed("1.0.0", 1))
    with matplotlib.rc_context({"text.usetex": True, "font.family": "serif"}):
        assert svg(timed("1.0.0", 1)) == usual
