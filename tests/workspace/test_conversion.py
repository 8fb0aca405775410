import io
import re

import openpyxl
import pptx
import pypdf
import pytest
from PIL import Image
from pptx.chart.data import CategoryChartData

from chi.core.errors import ChiError
from chi.workspace.conversion import converter
from chi.workspace.conversion.converter import Converter
from tests.support.documents import LINKS, WORD, docx, paragraph, pdf, run, saved, unzipped, zipped


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        one = Converter()
    with one:
        yield one


@pytest.fixture
def convert(shared, tmp_path):
    def converted(name, data, by=shared):
        (tmp_path / name).write_bytes(data)
        return by.convert(tmp_path / name)

    return converted


def lines(converted):
    return [line for line in converted.text.split("\n") if line]


def as_strict(data):
    strict = "http://purl.oclc.org/ooxml"
    names = {WORD: "wordprocessingml/main", LINKS: "officeDocument/relationships"}
    names[WORD.replace("wordprocessing", "spreadsheet")] = "spreadsheetml/main"
    parts = unzipped(data)
    for old, new in names.items():
        parts = {k: v.replace(old.encode(), f"{strict}/{new}".encode()) for k, v in parts.items()}
    return zipped(parts)


@pytest.mark.parametrize("form", [bytes, as_strict])
def test_a_docx_is_read_as_word_shows_it(convert, form):
    gone = "<w:del><w:r><w:delText>often </w:delText></w:r></w:del>"
    box = f"<v:shape><v:textbox><w:txbxContent>{paragraph('Tap off.')}</w:txbxContent></v:textbox>"
    numbered = '<w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    body = [
        paragraph("The gate is ", gone, f"<w:ins>{run('never ')}</w:ins>", "left open."),
        paragraph("Holder: ", f"<w:sdt><w:sdtContent>{run('the school')}</w:sdtContent></w:sdt>"),
        paragraph(f"<w:r><w:pict>{box}</v:shape></w:pict></w:r>"),
        paragraph(numbered, "Dig", '<w:r><w:footnoteReference w:id="2"/></w:r>'),
        paragraph("<m:oMath><m:r><m:t>a=b</m:t></m:r></m:oMath>"),
    ]
    data = docx(
        "".join(body),
        numbering="""<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:start w:val="7"/>
            <w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl></w:abstractNum>
            <w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>""",
        footnotes=f'<w:footnote w:id="2">{paragraph("Not in frost.")}</w:footnote>',
        header=paragraph("Draft ", f"<w:moveFrom>{run('moved ')}</w:moveFrom>", "two"),
        footer=paragraph("Private"),
        comments=f'<w:comment w:id="0">{paragraph("Ask first.")}</w:comment>',
    )

    assert lines(convert("plot.docx", form(data))) == [
        "The gate is never left open.",
        "Holder: the school",
        "Tap off.",
        "7. Dig[^1]",
        "$a=b$",
        "[^1]: Not in frost.",
        "Header: Draft two",
        "Footer: Private",
        "Comment: Ask first.",
    ]


def test_slides_keep_their_numbers_notes_charts_and_comments(convert):
    deck, numbers = pptx.Presentation(), CategoryChartData()
    first, _, third = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(3))
    first.shapes.title.text, first.notes_slide.notes_text_frame.text = "Roadmap", "Smile."
    numbers.categories = ["May"]
    numbers.add_series("Sales", [12])
    third.shapes.add_chart(pptx.enum.chart.XL_CHART_TYPE.PIE, 0, 0, 9, 9, numbers)
    parts = unzipped(saved(deck.save))
    link = f'<Relationship Id="c" Type="{LINKS}/comments" Target="../c.xml"/></Relationships>'
    index = "ppt/slides/_rels/slide3.xml.rels"
    parts[index] = parts[index].replace(b"</Relationships>", link.encode())
    parts["ppt/c.xml"] = '<cmLst xmlns="p"><cm><text>Too low?</text></cm></cmLst>'
    parts["ppt/media/image1.png"] = ""

    converted = convert("deck.pptx", zipped(parts))

    assert lines(converted) == [
        *("## Slide 1", "## Roadmap", "> Smile.", "## Slide 2", "## Slide 3"),
        *("|  | Sales |", "| --- | --- |", "| May | 12 |", "Comment: Too low?"),
    ]
    assert converted.gaps == ("1 picture",)


def test_a_sheet_keeps_its_formulas_its_comments_and_cells_beyond_its_stated_size(convert):
    book = openpyxl.Workbook()
    for row in (["Crop", "Kilos"], ["Leeks", 12], ["All", "=SUM(B2:B2)"]):
        book.active.append(row)
    book.active["B2"].comment = openpyxl.comments.Comment("Weighed wet.", "")
    parts, sheet = unzipped(saved(book.save)), "xl/worksheets/sheet1.xml"
    strict = convert("strict.xlsx", as_strict(zipped(parts))).text
    parts[sheet] = re.sub(rb'(<dimension ref=)"A1:B3"', rb'\1"A1"', parts[sheet])

    assert lines(convert("crops.xlsx", zipped(parts))) == [
        *("## Sheet", "| Crop | Kilos |", "| --- | --- |", "| Leeks | 12 |"),
        *("| All | =SUM(B2:B2) |", "Comment on B2: Weighed wet."),
    ]
    assert "| Leeks | 12 |" in strict and "Weighed wet." in strict


def test_the_other_formats_and_their_gaps(convert):
    novel = {
        "META-INF/container.xml": '<c><rootfile full-path="o/p.opf"/></c>',
        "o/p.opf": '<p><item id="a" href="a%20b.xhtml"/><itemref idref="a"/></p>',
        "o/a b.xhtml": "<html><head><title/></head><body><h1>One</h1><p>It <b>began</b>.</p>",
    }
    assert convert("novel.epub", zipped(novel)).text == "# One\n\nIt began."
    memo = convert("memo.rtf", rb"{\rtf1{\header Top}Hello there}")
    assert memo.annotated == "Hello there\n\n[Not read: its headers]"
    assert convert("paper.pdf", pdf("Findings", "", comment="Sure?"))[:2] == (
        "## Page 1\n\nFindings\n\nComment: Sure?",
        ("1 page with no text, perhaps scanned: 2",),
    )


def test_a_scan_with_a_line_of_footer_text_is_named_as_unread(convert):
    scan = pypdf.PdfWriter(
        io.BytesIO(saved(lambda file: Image.new("L", (400, 600)).save(file, "PDF")))
    )
    scan.pages[0].merge_page(pypdf.PdfReader(io.BytesIO(pdf("Page 1 of 1"))).pages[0])

    converted = convert("scan.pdf", saved(scan.write))

    assert converted.gaps == ("1 page with a picture and little text, perhaps scanned: 1",)


def test_what_cannot_be_read_says_why(convert):
    for name, data, reason in (
        ("scan.pdf", pdf("", ""), "needs OCR"),
        ("locked.pdf", pdf("Hush", password="x"), "has a password"),
        ("locked.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "has a password"),
        ("broken.xlsx", b"not a zip", "could not be converted"),
    ):
        with pytest.raises(ChiError, match=reason):
            convert(name, data)


def test_a_conversion_is_limited_and_cached(convert, home, tmp_path, monkeypatch):
    with Converter(seconds=0.001) as hurried, pytest.raises(ChiError, match=r"more than 0\.001 s"):
        convert("a.pdf", pdf("Findings"), hurried)
    with Converter() as patient:
        assert [patient.convert(tmp_path / "a.pdf").cached for _ in range(2)] == [False, True]
    monkeypatch.setattr(converter, "_MEMORY_BYTES", 48 << 20)
    with Converter() as cramped, pytest.raises(ChiError, match=r"48 MiB|out of memory"):
        convert("vast.rtf", bytes(60 << 20), cramped)


def test_a_missing_extra_is_named_and_not_remembered(convert, home, tmp_path, monkeypatch):
    (tmp_path / "pypdf.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Converter() as bare, pytest.raises(ChiError, match=r'pip install "\.\[documents\]"'):
        convert("a.pdf", pdf("Findings"), bare)

    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.chdir(tmp_path)
    with Converter() as equipped:
        assert "Findings" in equipped.convert(tmp_path / "a.pdf").text
