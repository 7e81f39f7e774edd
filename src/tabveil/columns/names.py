"""What the name of a column or a table says about it. Names are public, so this reads no row."""

import re
import unicodedata


def _any_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_PERSON = _any_of(
    """patient pat pt person pers individual indiv u?subj(?:ect)? participant respondent resp
    customer cust client member user student pupil learner employee emp worker resident beneficiary
    bene enrollee donor applicant candidate borrower subscriber voter citizen taxpayer claimant
    (?:policy|card|account)?holder insured child mother infant passenger guest player athlete inmate
    offender defendant volunteer buyer shopper visitor rider driver tenant patron owner panelist
    paciente paziente pacjent persona personne persoon pessoa kunde klant cliente mitglied proband
    teilnehmer utilisateur usuario alumno"""
)
_STAFF = _any_of(
    """staff employee doctor physician surgeon clinician practitioner provider nurse therapist gp
    teacher instructor lecturer professor tutor manager agent clerk officer caseworker seller"""
)
_GROUP = _any_of("household hh family families account")
_NUMBER = _any_of("id ident identifier [ug]?uid key [fps]k no nr nbr num number numero nummer ref")
_PSEUDONYM = _any_of("code hash(?:ed)? token pseudo(?:nym)? anon(?:ymous|ymi[sz]ed)? masked enc")
_OWN_NUMBER = _any_of(
    """mrn ssn nhs nino bsn cpr pesel seqn pid empi passport user_?name login national_?id
    medical_?record social_?security"""
)
_PLACE = """zip zipcode post_?code postal plz location loc place area region district county city
    town state province country tract block ward site cent(?:er|re) clinic hospital facility school
    branch store shop station zone puma fips [lm]?soa geo geoid cluster psu stratum strata village
    commune municipality neighbou?rhood practice dept department office route stop airport origin
    dest(?:ination)? building room bed lat lon"""
_KIND = """type category class status reason concept diagnosis diag dx icd cpt ndc snomed loinc atc
    drug medication procedure product item sku article part upc ean isbn barcode film movie book
    song track course module test occupation occ industry job title plan brand model vendor supplier
    merchant company employer batch lot version campaign page flight group language"""
_AMOUNT = """amount amn?t price cost fee fare pay paid income salary wage balance total value weight
    wgt count score limit day date time timestamp ts year month week period hour minute age"""
_EVENT = _any_of(
    """visit encounter enc admission hadm stay episode appointment consultation order claim invoice
    transaction txn payment purchase trip session event sample specimen record row line entry"""
)
_IDENTIFYING = _any_of(
    r"""(?:first|last|given|family|middle|maiden|full|sur|fore|nick|[fl])_?names? (?:vor|nach)name
    prenom apellidos? e_?mail (?:tele|cell)?phone mobile fax address addr street dob birth_?date
    birthday date_of_birth iban password (?:credit_)?card_(?:no|number)"""
)


def words_of(name: str) -> str:
    """In lower case, with no accents or digits, and an underscore between words."""
    plain = "".join(x for x in unicodedata.normalize("NFKD", name) if not unicodedata.combining(x))
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", plain)
    return "_".join(re.findall(r"[^\W\d_]+", parted.replace("#", " no").casefold()))


def _has(pattern: str, name: str) -> bool:
    return bool(re.search(f"(?:^|_)(?:{pattern})(?:_|$)", words_of(name)))


def is_person_id(name: str) -> bool:
    """As patient_id, idStudent, USUBJID and mrn are."""
    tag = f"(?:{_NUMBER}|{_PSEUDONYM})"
    named = f"{_PERSON}_?(?:unique_)?{tag}|{tag}_{_PERSON}|id{_PERSON}|{_OWN_NUMBER}(?:_?{tag})?"
    return _has(f"(?:{named})(?:_{_PSEUDONYM})?$", name)


def is_person(name: str) -> bool:
    """As patient is. Such a column may hold an id, but also a yes or a no."""
    return bool(re.fullmatch(_PERSON, words_of(name)))


def is_people(table: str) -> bool:
    """As patients, dim_customer and person_info are, but not patient_visits."""
    about = "(?:_(?:info|data|details|master|list|table|tbl|dim|demographics|profiles?))?"
    return _has(f"(?:{_PERSON}(?:e?s|e?n|ren)?|people|beneficiaries|demographics){about}$", table)


def is_group(table: str) -> bool:
    """Whether each of its rows stands for some people, so that protecting it protects them."""
    return _has(f"{_GROUP}s?$", table)


def is_staff(table: str) -> bool:
    """Whether its rows are people who each serve many others, as doctors and teachers do."""
    return _has(f"{_STAFF}s?$", table)


def is_unit(table: str) -> bool:
    return is_people(table) or is_group(table)


def is_person_name(name: str) -> bool:
    """As patient_name is: all of a name, and not one part of it."""
    return _has(f"(?:{_PERSON}|full)_?name$", name)


def is_id(name: str) -> bool:
    """Whether it names an id of anything, as visit_id, userID, mrn, case_no and phone do."""
    anywhere = "id|ident|identifier|[ug]?uid|ssn|mrn|nbr|iban|seqn"
    owners = "patient|person|subject|user|customer|member|account|record|case|nhs|serial"
    last = rf"(?:key|phone|tel)(?:_{_NUMBER})?|\w*(?:{owners})_?(?:id|no|nr|num|number)"
    return _has(f"{anywhere}|(?:{last})$", name)


def is_numbered(name: str) -> bool:
    """Whether it ends as ids do. So does education_num, so the values must decide."""
    return _has(f"{_NUMBER}$|^id|serial$|{_GROUP}{_NUMBER}$|{_EVENT}{_NUMBER}$", name)


def is_plain_key(name: str) -> bool:
    """Whether any table might call its own key so, as with id and code."""
    return bool(re.fullmatch(f"{_NUMBER}|code|name|index|row_?id", words_of(name)))


def is_counter(name: str) -> bool:
    """Whether, as a part of a key, it only tells rows apart, as line_no does and course_id not."""
    return (is_numbered(name) or _has("(?:line|seq(?:uence)?|pos(?:ition)?)$", name)) and (
        not is_thing(name) or _has("line|seq", name)
    )


def is_event(name: str) -> bool:
    """Whether it names something of which a person has several, as visit_id does."""
    return _has(f"{_EVENT}s?{_NUMBER}?", name)


def is_age(name: str) -> bool:
    return _has(_any_of("age aged agey(?:ea)?rs alter edad eta idade leeftijd"), name)


def is_birth(name: str) -> bool:
    return _has(_any_of("birth[a-z]* born dob"), name)


def is_thing(name: str) -> bool:
    """Whether it names a place, a kind of thing, an amount or a time."""
    thing = _any_of(f"{_PLACE} {_KIND} {_AMOUNT}")
    return _has(rf"{thing}(?:e?s)?(?:{_NUMBER}|code)?|\w+(?:time|date|days)", name)


def is_identifying(name: str, table: str) -> bool:
    """Whether a column of this name holds what identifies a person, or reaches one."""
    if words_of(name) in ("name", "nom", "nombre", "nome") and is_people(table):
        return True
    own = f"(?:{_IDENTIFYING}|{_OWN_NUMBER}|{_PERSON}_?name)(?:_(?:no|nr|number|line))?$"
    return _has(own, name)
