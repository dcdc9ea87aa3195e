import csv
import io

from audit.report.formats import as_csv, as_latex, as_markdown
from audit.studies.presentation import Table

TABLE = Table("t", ("model", "k/n", "gap"), [("=cmd|a_b\n<i> 50% \\x [a](b)", "5/62", "-0.1")])


def test_cells_stay_text_in_every_format():
    assert list(csv.reader(io.StringIO(as_csv(TABLE))))[1] == [
        "'=cmd|a_b <i> 50% \\x [a](b)",
        "5 of 62",
        "-0.1",
    ]
    assert (
        as_markdown(TABLE).splitlines()[2] == r"| =cmd\|a_b \<i\> 50% \\x [a\](b) | 5/62 | -0.1 |"
    )
    assert (
        r"=cmd\textbar{}a\_b \textless{}i\textgreater{} 50\% \textbackslash{}x {[}a{]}(b) &"
        in as_latex(TABLE)
    )
