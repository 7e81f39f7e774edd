"""A small clinic in SQL, with most of what a real schema declares."""

PUBLIC = {"tables": {"codes": {"public": True}}}
_TYPES = {
    "postgresql": {
        "before": "CREATE TYPE setting AS ENUM ('phone', 'clinic', 'never used');\n"
        "CREATE DOMAIN years AS smallint CHECK (VALUE BETWEEN 18 AND 99);\n",
        "serial": "serial",
        "uuid": "uuid",
        "age": "years NOT NULL",
        "setting": "setting",
        "bytes": "bytea",
    },
    "mysql": {
        "before": "",
        "serial": "integer AUTO_INCREMENT",
        "uuid": "char(36)",
        "age": "smallint NOT NULL CHECK (age BETWEEN 18 AND 99)",
        "setting": "enum('phone', 'clinic', 'never used')",
        "bytes": "blob",
    },
}
_TABLES = """{before}
    CREATE TABLE codes (code varchar(3) PRIMARY KEY, price numeric(6, 2) NOT NULL);
    CREATE TABLE patients (
        patient_id {serial} PRIMARY KEY,
        mrn char(8) NOT NULL UNIQUE,
        last_name varchar(12) NOT NULL,
        email varchar(40) NOT NULL UNIQUE CHECK (email LIKE '%@%'),
        photo {bytes},
        sex char(1) NOT NULL CHECK (sex IN ('F', 'M')),
        age {age},
        registered date NOT NULL,
        died date,
        CONSTRAINT lived CHECK (died >= registered)
    );
    CREATE TABLE visits (
        visit_id {uuid} PRIMARY KEY,
        patient_id integer NOT NULL,
        code varchar(3) NOT NULL,
        setting {setting} NOT NULL DEFAULT 'clinic',
        fee numeric(5, 2) NOT NULL CHECK (fee > 0),
        FOREIGN KEY (patient_id) REFERENCES patients (patient_id) ON DELETE CASCADE,
        FOREIGN KEY (code) REFERENCES codes (code)
    );
    CREATE INDEX by_setting ON visits (setting);
"""


def script(engine, people=1200):
    def patient(i):
        died = f"'2021-{1 + i % 12:02}-01'" if i % 5 == 0 else "NULL"
        return (
            f"({9000 + i}, 'MRN{i:05}', 'Smith', 'real{i}@clinic.org', NULL, '{'FM'[i % 2]}', "
            f"{20 + i % 60}, '2020-{1 + i % 11:02}-{1 + i % 28:02}', {died})"
        )

    def visit(i):
        setting = "phone" if i % 4 == 0 else "clinic"
        key = f"'aaaaaaaa-0000-0000-0000-{i:012}'"
        return f"({key}, {9000 + i % people}, 'A{i % 3}', '{setting}', {0.25 + i % 40})"

    return _TABLES.format(**_TYPES[engine]) + (
        "INSERT INTO codes VALUES ('A0', 1.5), ('A1', 20), ('A2', 0.07);\n"
        f"INSERT INTO patients VALUES {', '.join(map(patient, range(people)))};\n"
        f"INSERT INTO visits VALUES {', '.join(map(visit, range(2 * people)))}"
    )
