CREATE TABLE alembic_version ( version_num VARCHAR(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num) );
CREATE TABLE objects ( resource VARCHAR NOT NULL, namespace VARCHAR NOT NULL, name VARCHAR NOT NULL, uid VARCHAR NOT NULL, body TEXT NOT NULL, CONSTRAINT pk_objects PRIMARY KEY (resource, namespace, name) );
CREATE UNIQUE INDEX ix_objects_uid ON objects (uid);
CREATE TABLE ownerships ( dependent_uid VARCHAR NOT NULL, owner_uid VARCHAR NOT NULL, CONSTRAINT pk_ownerships PRIMARY KEY (dependent_uid, owner_uid) );
CREATE INDEX ix_ownerships_owner_uid ON ownerships (owner_uid);
CREATE TABLE counters ( name VARCHAR NOT NULL, value BIGINT NOT NULL, CONSTRAINT pk_counters PRIMARY KEY (name) );
