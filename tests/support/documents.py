"""Small documents, made on the spot."""

import io
import zipfile

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_NAMESPACES = f"""xmlns:w="{WORD}" xmlns:r="{LINKS}" xmlns:v="urn:schemas-microsoft-com:vml"
    xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" """


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def saved(save):
    save(data := io.BytesIO())
    return data.getvalue()


def links(**targets):
    rows = (f'<Relationship Id="{k}" Type="{LINKS}/{k}" Target="{t}"/>' for k, t in targets.items())
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{"".join(rows)}</Relationships>'


def run(text):
    return f'<w:r><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(*runs):
    return f"<w:p>{''.join(part if part[0] == '<' else run(part) for part in runs)}</w:p>"


def docx(body, **others):
    """`others` are parts by their kind, such as `header` or `comments`."""
    roots = {"header": "hdr", "footer": "ftr"}
    parts = {"document": f"<w:body>{body}</w:body>", **others}
    return zipped(
        {
            "_rels/.rels": links(officeDocument="word/document.xml"),
            "word/_rels/document.xml.rels": links(**{kind: f"{kind}.xml" for kind in others}),
            **{
                f"word/{kind}.xml": "<w:{0} {1}>{2}</w:{0}>".format(
                    roots.get(kind, kind), _NAMESPACES, xml
                )
                for kind, xml in parts.items()
            },
        }
    )


def pdf_table(rows):
    cells = (
        b"BT /F1 10 Tf %d %d Td (%b) Tj ET" % (20 + 120 * column, 180 - 14 * line, cell.encode())
        for line, row in enumerate(rows)
        for column, cell in enumerate(row)
        if cell
    )
    return pdf(b"\n".join(cells))


def pdf(*pages, comment=None, password=None):
    """A page is its one line of text, or its drawing commands as bytes."""
    import pypdf
    from pypdf.annotations import Text
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    def table(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    paper = pypdf.PdfWriter()
    for text in pages:
        page, stream = paper.add_blank_page(200, 200), ContentStream(None, None)
        font = table(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        page[NameObject("/Resources")] = table(Font=table(F1=font))
        is_line = isinstance(text, str)
        stream.set_data(b"BT /F1 12 Tf 10 100 Td (%b) Tj ET" % text.encode() if is_line else text)
        page.replace_contents(stream)
    if comment:
        paper.add_annotation(0, Text(rect=(0, 0, 9, 9), text=comment))
    if password:
        paper.encrypt(password)
    return saved(paper.write)
