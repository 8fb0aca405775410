import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.workspace.search import index
from plugins.rlm.branch import search_hit
from plugins.rlm.context.packs import writing


class Corpus:
    def __init__(self, folder):
        self.folder, self.entries = folder, {}
        self.reopen()

    def reopen(self):
        self.index = index.PassageIndex(self.folder / "index", self.entries)

    def put(self, files):
        with writing(self.folder) as writer:
            self.entries |= {path: writer.add([text]) for path, text in files.items()}

    def search(self, query, k=10, paths=None):
        files = {path: self.entries[path] for path in paths or self.entries}
        return [search_hit(found, query) for found in self.index.search(files, query, k)]

    def paths(self, query, **options):
        return [hit["path"] for hit in self.search(query, **options)]


@pytest.fixture
def corpus(tmp_path):
    return Corpus(tmp_path)


def test_names_are_split_and_any_script_is_found(corpus):
    files = {
        "camel": "class HTTPServerError: getUserName()",
        "snake": "def parse_config_file(): pass",
        "ru": "Ошибка ПОДКЛЮЧЕНИЯ к базе данных",
        "zh": "无法连接到数据库服务器",
        "zh-other": "数学和证据和仓库",
        "ja": "サーバーに接続できません",
        "hi": "डेटाबेस से कनेक्शन विफल",
        "th": "ไม่สามารถเชื่อมต่อฐานข้อมูล",
        "fr": "Le café est fermé",
    }
    corpus.put(files)

    for query, path in {
        "server error": "camel",
        "user_name": "camel",
        "parseConfig": "snake",
        "подключения": "ru",
        "数据库": "zh",
        "库": "zh",
        "接続": "ja",
        "कनेक्शन": "hi",
        "ฐานข้อมูล": "th",
        "CAFE": "fr",
    }.items():
        assert path in corpus.paths(query), query
    assert corpus.paths("数据库") == ["zh"] and corpus.paths("absent") == []


def test_a_hit_names_the_line_and_the_best_comes_first(corpus):
    filler = "plain words here\n"
    corpus.put({"far": filler * 95 + "the retry delay\nnext\n", "weak": filler * 39 + "retry\n"})
    corpus.put({f"other{n}": filler * n for n in range(1, 6)})

    best, second = corpus.search("retry delay")

    assert best | {"score": 0} == {
        "path": "far",
        "line": 96,
        "score": 0,
        "snippet": "the retry delay\nnext",
        "name": "",
        "text": "the retry delay\nnext",
        "passage": filler * 15 + "the retry delay\nnext",
    }
    assert best["score"] > second["score"] > 0
    assert corpus.paths("retry delay", k=1, paths=["weak"]) == ["weak"]


def test_nothing_is_past_the_end_of_the_index(corpus):
    log = "some line\n" * 40 * 21_000 + "needle\n"
    corpus.put({"log": log, "minified": "word " * 50_000 + "pin", "twin": "pin", "copy": "pin"})

    assert [(hit["path"], hit["line"]) for hit in corpus.search("needle")] == [("log", 840_001)]
    hits = {hit["path"]: hit["snippet"] for hit in corpus.search("pin")}
    assert hits.keys() == {"minified", "twin", "copy"}
    assert hits["minified"].endswith("word pin") and len(hits["minified"]) <= 400


def test_the_index_lasts_and_an_edit_costs_one_file(corpus):
    corpus.put({"a.py": "alpha", "data.py": "delta"})
    corpus.search("alpha")

    corpus.reopen()
    assert corpus.paths("alpha") == ["a.py"] and corpus.index.files_added == 0
    corpus.put({"a.py": "beta"})
    assert corpus.paths("beta") == ["a.py"] and corpus.index.files_added == 1
    assert corpus.paths("alpha") == [] and corpus.paths("delta") == ["data.py"]


def test_a_damaged_or_wasteful_index_starts_over(corpus, monkeypatch):
    corpus.put({"a": "alpha " * 100, "b": "beta"})
    corpus.index.path.write_bytes(b"not a database" * 100)
    assert corpus.paths("alpha") == ["a"]

    monkeypatch.setattr(index, "_WASTE_FLOOR", 0)
    older = Corpus(corpus.folder)
    older.entries = dict(corpus.entries)
    corpus.put({"a": "gamma"})
    corpus.reopen()
    assert corpus.paths("gamma") == ["a"] and corpus.index.files_added == 2
    assert older.paths("alpha") == ["a"]


def test_a_childs_narrow_search_discards_nothing(corpus, monkeypatch):
    monkeypatch.setattr(index, "_WASTE_FLOOR", 0)
    corpus.put({"a": "alpha " * 100, "b": "beta"})
    corpus.search("alpha")
    corpus.reopen()

    assert corpus.index.search({"b": corpus.entries["b"]}, "alpha", 9) == []
    assert corpus.paths("alpha") == ["a"] and corpus.index.files_added == 0


def test_any_query_is_only_words(corpus):
    corpus.put({"a": "cats AND dogs"})

    @given(st.text("\"*^:()-+{}\\'\0 aNOTé数\u0301"))
    def finds_the_cats(noise):
        assert corpus.paths(f"cats {noise} NOT dogs") == ["a"]

    finds_the_cats()
