"""A word is found as people type it, however the document spells it."""

import pytest

from ferrule.ranking.terms import terms

SPELLINGS = {
    "soft hyphens": ("Reise\xadkosten\xadabrechnung", "Reisekostenabrechnung"),
    "a hyphen at a line's end": ("reim-\nbursement of well-\nknown costs", "reimbursement known"),
    "a browser's PDF": ("Reise \u2010\nkosten", "Reisekosten"),
    "marks without width": ("pass\u200bword\u2060s in\ufeffvo\u200eice", "passwords invoice"),
    "a space without width": ("annual\u200bleave", "leave"),
    "ligatures": ("oﬃce Œuvre", "office oeuvre"),
    "accents": ("re\u0301sume\u0301 Łódź Søren İzmir Straße", "résumé lodz soren izmir strasse"),
    "an accent beside its letter": ("M\xa8uller", "Müller"),
    "an apostrophe that is a letter": ("Hawai\u02bbi d\u02bcaccord", "Hawaii d'accord"),
    "small figures and signs": ("CO₂ 5 m² ACME™ limit¹", "co2 m2 acme limit"),
    "Arabic": ("المَكْتَبَةُ كتـــاب أَحمد ١٢٣", "المكتبة كتاب احمد 123"),
    "Persian": ("کتاب\u200cها", "كتابها کتاب"),
    "Hebrew": ("בְּרֵאשִׁ֖ית בֵּית־סֵפֶר", "בראשית ספר"),
    "Hindi": ("क्\u200dषमा ज़रूरी", "क्षमा जरूरी"),
    "Malayalam": ("അവന്\u200d", "അവൻ"),
    "Thai": ("ห้อง\u200bสมุดเปิด", "ห้องสมุด"),
    "Khmer": ("បណ្ណាល័យបើក", "បណ្ណាល័យ"),
    "a variant of a Han character": ("葛\U000e0100城", "葛城"),
}


@pytest.mark.parametrize(("written", "typed"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_word_is_found_as_it_is_typed(written, typed):
    assert set(terms(written)) >= set(terms(typed)) != set()


@pytest.mark.parametrize(
    ("written", "other"),
    [("10³", "103"), ("1½", "11"), ("10-\n20", "1020"), ("काम", "कम"), ("ป่า", "ปา"), ("がき", "かき")],
)
def test_what_reads_otherwise_stays_apart(written, other):
    assert not set(terms(written)) >= set(terms(other))
