"""Refinement and series, on patterns drawn here from Bragg's law alone."""

import csv
import itertools

import numpy as np
import pytest

from sciborg_graph import Lab, Step
from sciborg_instruments.xrd import Analysis, Reduction
from sciborg_instruments.xrd._analysis.fitting import solve
from sciborg_instruments.xrd._analysis.peaks import fit_peak
from sciborg_instruments.xrd._analysis.problem import Problem, Request
from sciborg_instruments.xrd._analysis.series import Along, Row, _gathered
from sciborg_instruments.xrd._analysis.structures import read_structures
from sciborg_instruments.xrd._facts import Fact

FCC = {3: 100, 4: 48, 8: 30, 11: 34, 12: 10, 16: 4, 19: 13, 20: 12}
BCC = {2: 100, 4: 16, 6: 30, 8: 9, 10: 12, 12: 3, 14: 14}
LAB6 = {
    1: 60,
    2: 100,
    3: 42,
    4: 22,
    5: 46,
    6: 24,
    8: 8,
    9: 22,
    10: 16,
    11: 10,
    12: 2,
    13: 6,
    14: 13,
}
RUTILE = [(3.248, 100), (2.487, 50), (2.297, 8), (2.188, 25), (2.054, 10), (1.687, 70), (1.624, 22)]
RUTILE += [(1.480, 11), (1.453, 11), (1.360, 28), (1.347, 14), (1.244, 3), (1.170, 7), (1.094, 9)]
PHASES = {
    "gold": ("F m -3 m", [4.0786] * 3, "Au 0 0 0"),
    "gamma": ("F m -3 m", [3.6] * 3, "Fe 0 0 0"),
    "nickel": ("F m -3 m", [3.524] * 3, "Ni 0 0 0"),
    "alpha": ("I m -3 m", [2.8665] * 3, "Fe 0 0 0"),
    "lab6": ("P m -3 m", [4.1568] * 3, "La 0 0 0\nB 0.1996 0.5 0.5"),
    "titanium": ("P 63/m m c", [2.95, 2.95, 4.686], "Ti 0.333333 0.666667 0.25"),
}
SHORT = {"span": (8, 24), "points": 1200}


def cubic(a, lines, share=1):
    return [(a / n**0.5, share * height) for n, height in lines.items()]


@pytest.fixture
def cif(tmp_path):
    (tmp_path / "cifs").mkdir()
    for name, (group, lengths, atoms) in PHASES.items():
        cell = zip(
            ["length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"],
            [*lengths, 90, 90, 120 if "63" in group else 90],
            strict=True,
        )
        lines = ["data_x", *(f"_cell_{key} {value}" for key, value in cell)]
        lines += [f"_symmetry_space_group_name_H-M '{group}'", "loop_"]
        lines += [
            f"_atom_site_{key}" for key in ("label", "type_symbol", "fract_x", "fract_y", "fract_z")
        ]
        lines += [f"{atom.split()[0]} {atom}" for atom in atoms.splitlines()]
        (tmp_path / "cifs" / f"{name}.cif").write_text("\n".join(lines))
    return lambda name: tmp_path / "cifs" / f"{name}.cif"


@pytest.fixture
def draw(tmp_path):
    seeds = itertools.count()

    def write(
        lines,
        name="p.xye",
        zero=0.0,
        waves=((0.4, 1),),
        head="",
        span=(4, 27),
        width=0.02,
        points=2500,
    ):
        x = np.linspace(*span, points)
        y = 200 + 80 * np.exp(-x / 9)
        for (spacing, height), (wavelength, share) in itertools.product(lines, waves):
            angle = np.degrees(2 * np.arcsin(min(1, wavelength / 2 / spacing))) + zero
            y += 60 * share * height * np.exp(-(((x - angle) / width) ** 2) / 2)
        y = np.random.default_rng(next(seeds)).poisson(y)
        np.savetxt(tmp_path / name, np.transpose([x, y, np.sqrt(y)]), header=head)
        return tmp_path / name

    return write


@pytest.fixture
def ask(make_agent, tmp_path):
    agent = make_agent(
        Lab({"xrd": Reduction(output=tmp_path), "analysis": Analysis(output=tmp_path)})
    )

    def send(command, **args):
        name = "xrd" if command == "refine" else "analysis"
        return agent.run(plan=[Step(name, command, args)]).steps[-1]

    return send


@pytest.fixture
def refine(ask, cif):
    def run(pattern, *names, **args):
        cifs = {"cif": cif(names[0]), "more_cifs": list(map(cif, names[1:]))}
        return ask("refine", pattern=pattern, **cifs, **{"wavelength": 0.4} | args)

    return run


def is_honest(result, truth, name="a"):
    return abs(result[name] - truth) < 4 * result[f"{name}_error"] < 2e-3


def table(result):
    with open(result["table"]) as file:  # noqa: PTH123
        return list(csv.DictReader(file))


@pytest.mark.parametrize("a", [3.9, 3.62])
def test_a_compressed_cell_is_found(a, refine, draw):
    result = refine(draw(cubic(a, FCC)), "gold").result
    assert is_honest(result, a)
    assert "from where it started" in result["notes"]


def test_a_starting_cell_reaches_past_the_search(refine, draw):
    pattern = draw(cubic(3.2, FCC))
    assert refine(pattern, "gold").outcome == "failed"
    assert is_honest(refine(pattern, "gold", cell=[3.25], zero=0).result, 3.2)


def test_a_hexagonal_cell_may_change_its_shape(refine, draw):
    a, c = 2.86, 4.62
    lines = {
        (1, 0): 25,
        (0, 2): 28,
        (1, 1): 100,
        (1, 2): 14,
        (3, 0): 16,
        (1, 3): 16,
        (4, 0): 2,
        (3, 2): 16,
        (4, 1): 12,
    }
    spacings = [((4 / 3 * n / a**2 + (k / c) ** 2) ** -0.5, h) for (n, k), h in lines.items()]
    result = refine(draw(spacings, span=(4, 19.6)), "titanium").result
    assert is_honest(result, a)
    assert is_honest(result, c, "c")


@pytest.mark.parametrize("method", ["pawley", "rietveld"])
def test_two_phases_together_and_alone(method, refine, draw):
    pattern = draw(cubic(3.59, FCC, 0.5) + cubic(2.87, BCC), **SHORT)
    usual = {"method": method} | ({"zero": 0} if method == "rietveld" else {})
    gamma, alpha = refine(pattern, "gamma", "alpha", **usual).result["phases"]
    assert is_honest(gamma, 3.59)
    assert is_honest(alpha, 2.87)
    assert method == "pawley" or 25 < gamma["weight_fraction"] < 55
    alone = refine(pattern, "gamma", **usual).result
    assert is_honest(alone, 3.59)
    assert "as background" in alone["notes"]


@pytest.mark.parametrize(
    ("lines", "wrong"),
    [
        (cubic(2.8665, BCC), "lab6"),
        (cubic(2.8665, BCC), "gold"),
        (cubic(2.8665, BCC), "titanium"),
        (cubic(4.1568, LAB6), "alpha"),
        (cubic(4.1568, LAB6), "gold"),
        (cubic(4.0786, FCC), "alpha"),
        (cubic(4.0786, FCC), "lab6"),
        (RUTILE, "titanium"),
        ([], "gold"),
    ],
)
def test_a_phase_that_is_not_there_is_refused(lines, wrong, refine, draw):
    step = refine(draw(lines), wrong)
    assert (step.outcome, step.result) == ("failed", {})
    assert f"{wrong} is not in" in step.reason


@pytest.mark.parametrize("zero", [0.02, -0.09])
def test_a_zero_error_is_refined_or_widens_the_error(zero, refine, draw):
    pattern = draw(cubic(4.0786, FCC), zero=zero)
    result = refine(pattern, "gold").result
    assert is_honest(result, 4.0786)
    assert is_honest(result, zero, "zero")
    assert is_honest(refine(pattern, "gold", zero=zero).result, 4.0786)
    assert zero < 0 or refine(pattern, "gold", zero=0).result["a_error"] > 5e-4


def test_a_doublet_within_a_range(refine, draw):
    pattern = draw(
        cubic(4.08, FCC), waves=((1.540598, 1), (1.544426, 0.5)), span=(30, 120), width=0.06
    )
    result = refine(
        pattern, "gold", wavelength=1.540598, wavelength2=1.544426, radial_range=[40, 100]
    ).result
    assert is_honest(result, 4.08)


def test_fit2d_padding_and_errors_of_zero(refine, draw, tmp_path):
    x, y, _ = np.loadtxt(draw(cubic(4.08, FCC))).T
    np.savetxt(
        tmp_path / "p.chi", np.c_[x, y], header=f"p\n2-Theta\n{chr(0) * 80}\n2500", comments=""
    )
    np.savetxt(tmp_path / "zero.xye", np.c_[x, y, 0 * y])
    for name in ("p.chi", "zero.xye"):
        assert is_honest(refine(tmp_path / name, "gold").result, 4.08)


def test_candidates_are_ranked(ask, draw, cif):
    pattern = draw(cubic(3.59, FCC, 0.3) + cubic(2.87, BCC))
    result = ask("rank_phases", pattern=pattern, cifs=[cif("gold").parent], wavelength=0.4).result
    assert [each["name"] for each in result["candidates"] if each["accepted"]] == ["alpha", "gamma"]
    assert result["unexplained_peaks"] == 0
    assert "the peaks of gamma may be those of gold or nickel" in result["notes"]


def test_with_no_candidates_the_table_s_phases_are_ranked(ask, draw):
    result = ask("rank_phases", pattern=draw(cubic(3.165, BCC)), wavelength=0.4).result
    assert (result["best"], "Mo" in result["notes"]) == ("W", True)


def test_a_series_gives_its_expansion_its_transition_and_its_peak(ask, draw, cif, tmp_path):
    for number, kelvins in enumerate([300, 700, 1100, 1300]):
        a = 2.8665 * (1 + 1.3e-5 * (kelvins - 300))
        lines = cubic(a, BCC) if kelvins < 1185 else cubic(3.65, FCC)
        head = f"wavelength: 0.4 angstrom\ntemperature (K) = {kelvins}"
        draw(lines, f"t{number}.xye", head=head, span=(9, 23), points=1500)
    result = ask("fit_cells", patterns=[tmp_path], cifs=[cif("alpha"), cif("gamma")], zero=0).result
    assert result["phases"][0]["expansion"] == pytest.approx(1.3e-5, rel=0.005)
    assert (result["change_after"], result["change_by"], result["failed"]) == (1100, 1300, 0)
    peaks = ask("fit_peaks", patterns=[tmp_path], window=[15.6, 16.2]).result
    first, *_, gone = table(peaks)
    assert float(first["d (angstrom)"]) == pytest.approx(2.8665 / 2, abs=2e-4)
    assert float(first["width (deg)"]) == pytest.approx(0.0471, rel=0.05)
    assert float(first["area"]) == pytest.approx(60 * 16 * 0.02 * 2.5066, rel=0.07)
    assert (peaks["failed"], gone["area"], peaks["against"]) == (1, "", "temperature (K)")


def test_strain_comes_from_the_cake(ask, integrate, save, scene, tmp_path):
    angle, chi = (
        scene.geometry().center_array(scene.shape, unit) for unit in ("2th_rad", "chi_rad")
    )
    strain = 3e-3 * np.cos(chi) ** 2 - 1e-3 * np.sin(chi) ** 2 + 5e-4 * np.sin(2 * chi)
    ring = 2 * np.arcsin(0.3 / (2 * 1.8 * (1 + strain)))
    frame = scene.expose(0.02 + np.exp(-(((angle - ring) / 0.002) ** 2) / 2), 3000)
    integrate(save("f.npy", frame), formats=["cake"], bins=500)
    (row,) = table(ask("fit_strain", cakes=[tmp_path / "out"], window=[9, 10.1], d_zero=1.8).result)
    found = [float(row[f"strain {part} (1e-6)"]) for part in ("xx", "yy", "xy")]
    np.testing.assert_allclose(found, [3000, -1000, 500], atol=40)


def test_a_scan_gives_its_centre_or_says_why_not(ask):
    x = np.linspace(-1, 1, 21)

    def scan(*centres):
        y = 100 + np.random.default_rng(0).normal(0, 0.1, 21)
        y -= sum(40 * np.exp(-(((x - centre) / 0.15) ** 2)) for centre in centres)
        return ask("find_centre", positions=x.tolist(), signal=y.tolist())

    assert scan(0.237).result["centre"] == pytest.approx(0.237, abs=0.003)
    assert [scan(*centres).outcome for centres in ([], [0.97], [-0.4, 0.4])] == ["failed"] * 3


def test_the_real_iron_series_gives_a_cell_for_each_frame(
    shared_data, integrate, ask, cif, tmp_path
):
    data = shared_data / "xrd"
    integrate(data / "sample_fe_sweep_cpf", geometry=data / "ceo2_pilatus1m_cpf" / "reference.poni")
    rows = table(ask("fit_cells", patterns=[tmp_path / "out"], cifs=[cif("alpha")]).result)
    assert [float(row["alpha a (angstrom)"]) for row in rows] == pytest.approx(
        [2.858] * 3, abs=0.002
    )


def matched(pattern, cif, *names):
    problem = Problem.of(pattern, Request(0.4, refine_zero=False))
    return problem.match(read_structures(list(map(cif, names))))


@pytest.mark.parametrize("share", [0.1, 0.3, 0.9])
@pytest.mark.parametrize("scale", [1, 0.98])
def test_two_phases_of_one_type_each_get_their_own_cell(share, scale, draw, cif):
    cells = [3.6 * scale, 3.524 * scale]
    pattern = draw(cubic(cells[0], FCC, share) + cubic(cells[1], FCC, 1 - share))
    found = matched(pattern, cif, "gamma", "nickel")
    assert [each.reason for each in found] == [None, None]
    assert [each.structure.cell[0] for each in found] == pytest.approx(cells, abs=0.003)


def test_a_weak_phase_is_not_given_a_stronger_ones_cell(draw, cif):
    (found,) = matched(draw(cubic(3.6, FCC, 0.1) + cubic(3.524, FCC)), cif, "gamma")
    assert (found.structure.cell[0], found.other_a) == pytest.approx((3.6, 3.524), abs=0.003)


def test_cubic_cells_that_hide_in_one_another(draw, cif):
    pattern = draw(cubic(4.0786, FCC, 0.3) + cubic(3.524, FCC))
    assert all(matched(pattern, cif, "alpha", *more)[0].reason for more in ([], ["nickel"]))
    assert not matched(draw(cubic(3.9236, FCC, 0.3) + cubic(2.8665, BCC)), cif, "gold")[0].reason
    assert matched(draw(cubic(4.06, FCC)), cif, "alpha", "gold")[0].hidden_by == "gold"


def test_a_folder_with_two_reductions_is_refused(ask, draw, tmp_path):
    for name, source in {"f.xye": "f", "f-1.xye": "f-1"}.items():
        draw(cubic(2.87, BCC), name, head=f"source: {source}.tif, frame 0")
    usual = {"patterns": [tmp_path], "window": [15.7, 16.3], "wavelength": 0.4}
    first, _ = table(ask("fit_peaks", **usual).result)
    assert float(first["d (angstrom)"]) == pytest.approx(1.435, abs=2e-4)
    draw(cubic(2.87, BCC), "f-2.xye", head="source: f.tif, frame 0")
    assert "two reductions" in ask("fit_peaks", **usual).reason


@pytest.mark.parametrize(("axis", "factor"), [("q_nm^-1 I", 10), ("Q (Inverse Angstroms)", 1)])
def test_peaks_in_another_programs_q(axis, factor, ask, draw):
    pattern = draw(cubic(2.87, BCC), head=axis)
    (row,) = table(ask("fit_peaks", patterns=[pattern], window=[15.7, 16.3]).result)
    assert float(row["d (angstrom)"]) == pytest.approx(factor * 2 * np.pi / 16.023, rel=1e-3)


def add(pattern, more):
    """Adds counts, as a function of the angle, to a pattern."""
    x, y, _ = np.loadtxt(pattern).T
    y += np.random.default_rng(9).poisson(more(x))
    np.savetxt(pattern, np.c_[x, y, np.sqrt(y)])
    return pattern


def test_weight_fractions_do_not_depend_on_the_phases_widths(draw, cif):
    def fraction(width):
        _, y, _ = np.loadtxt(draw(cubic(3.59, FCC, 0.04 / width), width=width, **SHORT)).T
        pattern = add(draw(cubic(2.87, BCC, 2), **SHORT), lambda _: y)
        gamma, _ = solved(pattern, [cif("gamma"), cif("alpha")], method="rietveld").phases
        assert is_honest(gamma.model_dump(), 3.59)
        return gamma.weight_fraction

    assert fraction(0.13) == pytest.approx(fraction(0.02), abs=2)


@pytest.mark.parametrize("width", [0.02, 0.08])
def test_a_phase_is_found_beside_a_halo(width, refine, draw):
    pattern = draw(cubic(2.87, BCC, 0.1), width=width)
    add(pattern, lambda x: 3000 * 2 ** -(((x - 9) / 1.6) ** 2))
    result = refine(pattern, "alpha").result
    assert result["a"] == pytest.approx(2.87, abs=1.5e-3)
    assert (result["unexplained"] or 0) < 20


COPPER = {"waves": ((1.540598, 1), (1.544426, 0.5)), "span": (30, 120), "width": 0.05}
DOUBLET = {"wavelength": 1.540598, "wavelength2": 1.544426}


def test_a_displaced_sample_is_not_taken_for_a_zero_error(refine, draw):
    x, y, error = np.loadtxt(pattern := draw(cubic(4.08, FCC), **COPPER)).T
    np.savetxt(pattern, np.c_[x + 0.12 * np.cos(np.radians(x / 2)), y, error])
    unknown = refine(pattern, "gold", **DOUBLET).result
    assert abs(unknown["a"] - 4.08) < 2 * unknown["a_error"] < 2e-3
    known = refine(pattern, "gold", refine_displacement=True, **DOUBLET).result
    assert (known["a"], known["zero"]) == (pytest.approx(4.08, abs=5e-5), None)
    assert known["displacement"] == pytest.approx(0.12, abs=0.002)


@pytest.mark.parametrize(("lines", "given"), [(2, 1.5406), (2, 1.5418), (1, 1.5406)])
def test_a_tubes_doublet_is_used_if_the_peaks_show_it(lines, given, refine, draw):
    pattern = draw(cubic(4.08, FCC), **COPPER | {"waves": COPPER["waves"][:lines]})
    result = refine(pattern, "gold", wavelength=given, zero=0).result
    assert result["a"] == pytest.approx(4.08, abs=1e-4)
    assert bool(result["doublet"]) == (lines == 2)


def test_a_zero_that_is_held_wrongly_is_warned_of(refine, draw):
    pattern = draw(cubic(4.08, FCC), zero=0.025)
    assert "lie off their peaks" in refine(pattern, "gold", zero=0).result["notes"]


def test_a_zero_error_in_one_pattern_is_fitted_through_the_series(ask, draw, cif, tmp_path):
    for number, zero in enumerate([0.04, 0]):
        draw(cubic(3.52, FCC), f"p{number}.xye", zero=zero)
    rows = table(ask("fit_cells", patterns=[tmp_path], cifs=[cif("nickel")], wavelength=0.4).result)
    assert [float(r["nickel a (angstrom)"]) for r in rows] == pytest.approx([3.52] * 2, abs=2e-4)
    assert [float(r["zero (deg)"]) for r in rows] == pytest.approx([0.04, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("names", "change", "is_warned"),
    [
        (["x_-20C", "x_-5C", "x_25C"], (2, 3), False),
        (["x_1.25GPa", "x_1.5GPa", "x_2GPa"], (2, 3), False),
        (["b", "a", "c"], (1, 3), True),
    ],
)
def test_a_transition_follows_the_axis(names, change, is_warned, ask, draw, cif, tmp_path):
    for load, name in enumerate(names, 1):
        lines = cubic(2.87, BCC) if load < 3 else cubic(3.6, FCC)
        draw(lines, f"{name}.xye", head=f"load = {load}", span=(9, 23), points=900)
    usual = {"against": "load", "wavelength": 0.4, "zero": 0}
    result = ask(
        "fit_cells", patterns=[tmp_path], cifs=[cif("alpha"), cif("gamma")], **usual
    ).result
    assert (result["change_after"], result["change_by"]) == change
    assert ("between 2 and 3" in (result["notes"] or "")) == is_warned


def test_a_pattern_scaled_to_one_gets_errors_from_its_scatter(refine, draw, tmp_path):
    x, y, _ = np.loadtxt(draw(cubic(4.08, FCC))).T
    np.savetxt(tmp_path / "p.xy", np.c_[x, y / y.max()])
    assert is_honest(refine(tmp_path / "p.xy", "gold").result, 4.08)


@pytest.mark.parametrize("second", [0, 40])
def test_a_second_peak_in_a_window_is_warned_of(second, ask, draw):
    pattern = draw([(2.0, 100), (1.96, second)])
    notes = ask("fit_peaks", patterns=[pattern], window=[11.1, 12]).result["notes"]
    assert "there is more at 11.7" in notes if second else notes is None


def solved(pattern, cifs, wavelength=0.4, **request):
    problem = Problem.of(pattern, Request(wavelength, zero=0, **request))
    return solve(problem, read_structures(cifs)).summary


@pytest.mark.parametrize(("a", "c"), [(3.992, 4.036), (4.016, 3.994)])
def test_a_nearly_cubic_cell_keeps_the_order_of_its_axes(a, c, draw, cif):
    text = cif("lab6").read_text().replace("P m -3 m", "P 4/m m m").rpartition("\n")[0]
    cif("x").write_text(text.replace("4.1568", "3.992", 2).replace("4.1568", "4.036"))
    every = (hkl for hkl in itertools.product(range(-2, 3), repeat=3) if any(hkl))
    spacings = [1 / np.linalg.norm(np.divide(hkl, [a, a, c])) for hkl in every]
    pattern = draw([(d, d**2) for d in spacings], span=(7, 15), width=0.03)
    (phase,) = solved(pattern, [cif("x")]).phases
    assert (phase.a, phase.c) == pytest.approx((a, c), abs=3e-4)


@pytest.mark.parametrize(
    ("wavelength", "span", "is_edge"), [(0.09, (2, 4.8), False), (1.0402, (24, 53), True)]
)
def test_any_energy_is_refined_at(wavelength, span, is_edge, draw, cif):
    lines = cubic(4.08, FCC) + cubic(3.524, FCC)
    pattern = draw(lines, waves=((wavelength, 1),), span=span, width=wavelength / 20)
    found = solved(pattern, [cif("gold"), cif("nickel")], wavelength, method="rietveld")
    assert [phase.a for phase in found.phases] == pytest.approx([4.08, 3.524], abs=3e-4)
    assert ("absorption edge of Au" in (found.notes or "")) == is_edge


@pytest.mark.parametrize(
    ("lines", "given", "note"),
    [
        (2, {"wavelength": 1.540598}, "are Cu K-alpha doublets"),
        (2, {"wavelength": 1.5418}, "are Cu K-alpha doublets"),
        (2, DOUBLET, ""),
        (1, {"wavelength": 1.540598}, "single lines"),
    ],
)
def test_a_peak_is_fitted_as_the_doublet_that_it_is(lines, given, note, ask, draw):
    pattern = draw([(3.1357, 100)], waves=COPPER["waves"][:lines], span=(27, 30), width=0.05)
    result = ask("fit_peaks", patterns=[pattern], window=[28, 29], **given).result
    assert float(table(result)[0]["d (angstrom)"]) == pytest.approx(3.1357, abs=5e-5)
    assert note in (result["notes"] or "")


def test_a_doublet_too_broad_to_see_is_warned_of(ask, draw):
    pattern = draw([(3.1357, 10)], waves=COPPER["waves"], span=(20, 40), width=0.2)
    result = ask("fit_peaks", patterns=[pattern], window=[27, 30], wavelength=1.5406).result
    assert "give --wavelength2" in result["notes"]
    d, error = (float(table(result)[0][f"{n}d (angstrom)"]) for n in ("", "error of "))
    assert abs(d - 3.1357) < 1.5 * error < 0.005


def test_a_few_counts_give_one_peak_of_the_right_area():
    x = np.arange(-0.3, 0.3, 0.008)
    counts = np.random.default_rng(0).poisson(1 + 40 * np.exp(-((x / 0.03) ** 2)), (20, len(x)))
    found = [fit_peak(x, y, np.sqrt(np.maximum(y, 0.1))) for y in counts]
    assert [each.left_over for each in found] == [None] * 20
    assert np.mean([each.values[2] for each in found]) == pytest.approx(2.127, rel=0.06)


def test_a_line_that_is_a_shoulder_is_not_called_absent(draw, cif):
    pattern = draw(cubic(2.872, BCC, 3) + cubic(3.6, FCC, 0.1), width=0.08)
    _, gamma = matched(pattern, cif, "alpha", "gamma")
    assert (gamma.reason, gamma.absent, gamma.has_odd_heights) == (None, "", False)


@pytest.mark.parametrize(
    ("kelvins", "axis"),
    [
        ([298.1, 298.3, 298.0, 298.2], "frame"),
        ([298.0, 298.1, 298.2, 298.3], "temperature"),
        ([300, 400, 300], "temperature"),
    ],
)
def test_a_thermometers_jitter_is_no_axis(kelvins, axis, tmp_path):
    rows = [Row(tmp_path, {"temperature": Fact(each, "K")}) for each in kelvins]
    assert Along.of(rows, None).name == axis


def test_a_note_counts_each_file_once(tmp_path):
    rows = [Row(tmp_path / f"{name}.xy", notes=["Odd at 1.", "Odd at 2."]) for name in "ab"]
    assert _gathered(rows) == ["a.xy and 1 more: Odd at 1."]
