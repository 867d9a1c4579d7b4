SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.ferrule_take(_name text, _token bigint, _process bigint, _holder text, _attempt bigint, _reserved double precision) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    _lead text := split_part(_name, chr(31), 1);
    held ferrule_leases;
BEGIN
    PERFORM pg_advisory_xact_lock(1718776428, hashtext(_lead));
    IF EXISTS (SELECT FROM ferrule_fences WHERE name = _lead AND holder = _holder AND attempt > _attempt) THEN
        RETURN 'lost';
    END IF;
    IF _name <> _lead AND EXISTS (
        SELECT FROM ferrule_leases
        WHERE name = _lead AND (process, holder, attempt) IS DISTINCT FROM (_process, _holder, _attempt)
    ) THEN
        RETURN 'lost';
    END IF;
    SELECT * INTO held FROM ferrule_leases WHERE name = _name FOR UPDATE;
    IF held.token = _token THEN
        RETURN 'taken';
    ELSIF FOUND AND NOT coalesce(held.holder = _holder AND held.attempt < _attempt, false) THEN
        IF NOT pg_try_advisory_xact_lock_shared(held.process) THEN
            RETURN 'busy';
        ELSIF held.holder IS NOT NULL AND held.holder IS DISTINCT FROM _holder THEN
            IF held.touched > now() - make_interval(secs => _reserved) THEN
                RETURN 'reserved';
            END IF;
            -- The conversation goes on without that job, so none of its attempts may come back.
            UPDATE ferrule_fences SET attempt = 9223372036854775807 WHERE name = _lead AND holder = held.holder;
        END IF;
    END IF;
    DELETE FROM ferrule_leases WHERE name = _name OR (name > _name || chr(31) AND name < _name || chr(32));
    INSERT INTO ferrule_leases VALUES (_name, _token, _process, _holder, _attempt);
    IF _holder IS NOT NULL THEN
        INSERT INTO ferrule_fences VALUES (_lead, _holder, _attempt)
        ON CONFLICT (name, holder) DO UPDATE SET attempt = excluded.attempt;
    END IF;
    RETURN 'taken';
END $$;
CREATE FUNCTION public.ferrule_write(_name text, _token bigint, _write bigint, _id text, _place integer, _checksums bigint[], _bodies bytea[], _digests text[], _blobs bytea[], _notes bytea[], _note_checksums bigint[], _note_bodies bytea[], _created double precision, _updated double precision, _title text, _model text, _messages integer, _finished boolean, _input bigint, _output bigint, _cached bigint, _requests bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    _count integer := _place + cardinality(_bodies);
    _key bigint;
    _process bigint;
BEGIN
    UPDATE ferrule_leases SET writes = _write, touched = now()
    WHERE name = _name AND token = _token AND writes <= _write RETURNING process INTO _process;
    IF NOT FOUND THEN
        RETURN 'lost';
    END IF;
    INSERT INTO ferrule_sessions VALUES (
        DEFAULT, _name, _id, _count, _created, _updated, _title, _model, _messages, _finished,
        _input, _output, _cached, _requests)
    ON CONFLICT (name) DO UPDATE SET
        entries = _count, updated = _updated, title = _title, model = _model, messages = _messages,
        finished = _finished, input_tokens = _input, output_tokens = _output, cached_tokens = _cached,
        requests = _requests
    RETURNING key INTO _key;
    DELETE FROM ferrule_entries WHERE session = _key AND place >= _place;
    INSERT INTO ferrule_entries
    SELECT _key, _place + number - 1, checksum, body
    FROM unnest(_checksums, _bodies) WITH ORDINALITY AS given (checksum, body, number);
    IF cardinality(_digests) > 0 THEN
        INSERT INTO ferrule_blobs
        SELECT _key, digest, _count, data FROM unnest(_digests, _blobs) AS given (digest, data)
        ON CONFLICT (session, digest) DO UPDATE SET needed_before = _count;
    END IF;
    IF cardinality(_notes) > 0 THEN
        DELETE FROM ferrule_notes WHERE session = _key AND name = ANY (_notes);
        INSERT INTO ferrule_notes
        SELECT _key, sha256(name), name, checksum, body
        FROM unnest(_notes, _note_checksums, _note_bodies) AS given (name, checksum, body) WHERE body IS NOT NULL;
    END IF;
    RETURN CASE WHEN pg_try_advisory_xact_lock_shared(_process) THEN 'written, but absent' ELSE 'written' END;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.ferrule_blobs (
    session bigint NOT NULL,
    digest text NOT NULL,
    needed_before integer NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.ferrule_entries (
    session bigint NOT NULL,
    place integer NOT NULL,
    checksum bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.ferrule_fences (
    name text NOT NULL COLLATE pg_catalog."C",
    holder text NOT NULL,
    attempt bigint NOT NULL
);
CREATE TABLE public.ferrule_format (
    version integer NOT NULL
);
CREATE TABLE public.ferrule_job_events (
    job text NOT NULL,
    number integer NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.ferrule_jobs (
    id text NOT NULL,
    session text NOT NULL,
    request bytea NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    holder text DEFAULT gen_random_uuid() NOT NULL,
    turn integer DEFAULT 1 NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    fence integer DEFAULT 0 NOT NULL,
    batches integer DEFAULT 0 NOT NULL,
    first_batch integer DEFAULT 0 NOT NULL,
    first_message integer,
    turn_message integer,
    updated timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.ferrule_jobs_format (
    version integer,
    tag text
);
CREATE TABLE public.ferrule_leases (
    name text NOT NULL COLLATE pg_catalog."C",
    token bigint NOT NULL,
    process bigint NOT NULL,
    holder text,
    attempt bigint,
    writes bigint DEFAULT 0 NOT NULL,
    touched timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.ferrule_notes (
    session bigint NOT NULL,
    digest bytea NOT NULL,
    name bytea NOT NULL,
    checksum bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.ferrule_sessions (
    key bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL,
    entries integer NOT NULL,
    created double precision,
    updated double precision,
    title text,
    model text,
    messages integer,
    finished boolean,
    input_tokens bigint,
    output_tokens bigint,
    cached_tokens bigint,
    requests bigint
);
ALTER TABLE public.ferrule_sessions ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.ferrule_sessions_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public.ferrule_blobs VALUES (1, '7598fea281dbc622ac5dacda1f9ed0ac562daf1fc2e56c107ae378a1439ed607', 1, '\344\270\244\347\233\222\350\214\266\012');
INSERT INTO public.ferrule_blobs VALUES (1, 'eaa4a94ea300e0d2c775968cbe42f0b5b51ceafdeb73d64e9efddf6d4e880865', 1, '\211PNG\015\012\032\012\000\000\000\015IHDR\000\000\000\001\000\000\000\001\010\000\000\000\000:~\233U\000\000\000\012IDATx\234c`\000\000\000\002\000\001H\257\244q\000\000\000\000IEND\256B`\202');
INSERT INTO public.ferrule_blobs VALUES (1, '51956504af955c4f0e9659c6941f64895148d0595f621fff61a163fa797b63e4', 4, 'tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012tea\012');
INSERT INTO public.ferrule_entries VALUES (1, 0, 4117626500, '{"kind":"user","text":"Buy this.","files":[{"name":"order.txt","media_type":"text/plain","data":"7598fea281dbc622ac5dacda1f9ed0ac562daf1fc2e56c107ae378a1439ed607"},{"name":"label.png","media_type":"image/png","data":"eaa4a94ea300e0d2c775968cbe42f0b5b51ceafdeb73d64e9efddf6d4e880865"}]}');
INSERT INTO public.ferrule_entries VALUES (1, 1, 1253722884, '{"kind":"assistant","calls":[{"id":"call_1","name":"catalogue","arguments":{"lines":100}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (1, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (1, 3, 3597373307, '{"kind":"tool","id":"call_1","name":"catalogue","ok":true,"text":"tea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\n\\n[250 characters left out. To read them: read_result(id=\\"call_1\\", start=75)]\\n\\nea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\ntea\\n","seconds":0.0016908259999581787,"full_text":"51956504af955c4f0e9659c6941f64895148d0595f621fff61a163fa797b63e4"}');
INSERT INTO public.ferrule_entries VALUES (1, 4, 4007031730, '{"kind":"assistant","calls":[{"id":"call_901ce291174f","name":"pay","arguments":{"amount":5}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (7, 0, 4163495352, '{"kind":"user","text":"Settle up."}');
INSERT INTO public.ferrule_entries VALUES (7, 1, 4050383031, '{"kind":"assistant","calls":[{"id":"call_1","name":"call_agent","arguments":{"agent_name":"clerk","instruction":"Pay 7."}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (7, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (10, 0, 1339494033, '{"kind":"user","text":"Pay 7."}');
INSERT INTO public.ferrule_entries VALUES (10, 1, 3631979620, '{"kind":"assistant","calls":[{"id":"call_1","name":"pay","arguments":{"amount":7}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (13, 0, 727393276, '{"kind":"user","text":"Ship it."}');
INSERT INTO public.ferrule_entries VALUES (13, 1, 3204094516, '{"kind":"assistant","calls":[{"id":"call_1","name":"ship","arguments":{"item":"tea"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (13, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (16, 0, 2948633023, '{"kind":"user","text":"Only look."}');
INSERT INTO public.ferrule_entries VALUES (16, 1, 3661789280, '{"kind":"assistant","text":"I will.","model":"openai:shop","usage":{"input_tokens":10,"output_tokens":5,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (18, 0, 213391925, '{"kind":"user","text":"Any tea?"}');
INSERT INTO public.ferrule_entries VALUES (19, 0, 3563520305, '{"kind":"user","text":"Hello."}');
INSERT INTO public.ferrule_entries VALUES (20, 0, 11458837, '{"kind":"user","text":"Fill the basket."}');
INSERT INTO public.ferrule_entries VALUES (20, 1, 4039066085, '{"kind":"assistant","calls":[{"id":"call_1","name":"pick","arguments":{"item":"tea"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (20, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (20, 3, 1121817100, '{"kind":"tool","id":"call_1","name":"pick","ok":true,"text":"tea","seconds":0.001691618000222661}');
INSERT INTO public.ferrule_entries VALUES (20, 4, 4089236613, '{"kind":"assistant","text":"Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. Tea. ","model":"openai:shop","usage":{"input_tokens":10,"output_tokens":5,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (20, 5, 3580817220, '{"kind":"user","text":"Add a cup."}');
INSERT INTO public.ferrule_entries VALUES (20, 6, 2847069149, '{"kind":"compaction","start":4,"summary":"The user''s first request:\\nFill the basket.\\n\\nNotes on what happened earlier, including any work already done on the request below:\\nTea is in the basket.","abridged":[[4,400]],"usage":{"input_tokens":10,"output_tokens":5,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (20, 7, 3082624045, '{"kind":"assistant","calls":[{"id":"call_dca14cd2e092","name":"pick","arguments":{"item":"cup"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (20, 8, 1974630650, '{"kind":"started","id":"call_dca14cd2e092"}');
INSERT INTO public.ferrule_entries VALUES (20, 9, 2130617206, '{"kind":"tool","id":"call_dca14cd2e092","name":"pick","ok":true,"text":"tea, cup","seconds":0.0019573449999370496}');
INSERT INTO public.ferrule_entries VALUES (31, 0, 867757350, '{"kind":"user","text":"Wrap the cheaper."}');
INSERT INTO public.ferrule_entries VALUES (31, 1, 4098183178, '{"kind":"assistant","calls":[{"id":"call_1","name":"price","arguments":{"item":"tea"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (31, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (31, 3, 736081687, '{"kind":"tool","id":"call_1","name":"price","ok":true,"text":"priced tea","seconds":0.0019790760002251773}');
INSERT INTO public.ferrule_entries VALUES (31, 4, 850136503, '{"kind":"assistant","calls":[{"id":"call_7b4fa02ffcfe","name":"price","arguments":{"item":"cup"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (31, 5, 1436044716, '{"kind":"started","id":"call_7b4fa02ffcfe"}');
INSERT INTO public.ferrule_entries VALUES (31, 6, 641108137, '{"kind":"tool","id":"call_7b4fa02ffcfe","name":"price","ok":true,"text":"priced cup","seconds":0.0013494670001819031}');
INSERT INTO public.ferrule_entries VALUES (31, 7, 3413506692, '{"kind":"assistant","calls":[{"id":"call_e3ddb8dfd125","name":"wrap","arguments":{"item":"cup"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (41, 0, 1363908072, '{"kind":"user","text":"One."}');
INSERT INTO public.ferrule_entries VALUES (41, 1, 3226874958, '{"kind":"assistant","text":"One.","model":"diary","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (43, 0, 425910850, '{"kind":"user","text":"A present."}');
INSERT INTO public.ferrule_entries VALUES (43, 1, 1945852573, '{"kind":"assistant","calls":[{"id":"call_1","name":"wrap","arguments":{"item":"tea"}}],"model":"openai:chosen","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (43, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (43, 3, 727421675, '{"kind":"tool","id":"call_1","name":"wrap","ok":true,"text":"wrapped tea","seconds":0.0023327889998654427}');
INSERT INTO public.ferrule_entries VALUES (43, 4, 1354578241, '{"kind":"assistant","calls":[{"id":"call_fea6b5d5fc93","name":"pay","arguments":{"amount":9}}],"model":"openai:chosen","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (52, 0, 3233126854, '{"kind":"user","text":"Pay 3."}');
INSERT INTO public.ferrule_entries VALUES (52, 1, 1472691953, '{"kind":"assistant","calls":[{"id":"call_1","name":"pay","arguments":{"amount":3}}],"model":"openai:chosen","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (55, 0, 727393276, '{"kind":"user","text":"Ship it."}');
INSERT INTO public.ferrule_entries VALUES (55, 1, 3204094516, '{"kind":"assistant","calls":[{"id":"call_1","name":"ship","arguments":{"item":"tea"}}],"model":"openai:shop","usage":{"input_tokens":0,"output_tokens":0,"cached_tokens":0,"requests":1}}');
INSERT INTO public.ferrule_entries VALUES (55, 2, 1273873826, '{"kind":"started","id":"call_1"}');
INSERT INTO public.ferrule_entries VALUES (58, 0, 3563520305, '{"kind":"user","text":"Hello."}');
INSERT INTO public.ferrule_entries VALUES (58, 1, 2170163726, '{"kind":"assistant","text":"Welcome."}');
INSERT INTO public.ferrule_fences VALUES ('job-waiting', '''cd8d8756-ff1a-43a5-a37a-88ccc60e0f13''', 1);
INSERT INTO public.ferrule_fences VALUES ('job-running', '''93741b35-597c-43a6-ab29-36248490985a''', 1);
INSERT INTO public.ferrule_format VALUES (1);
INSERT INTO public.ferrule_job_events VALUES ('job-waiting', 1, '[{"type": "tool_call", "id": "call_1", "name": "pay", "arguments": {"amount": 3}, "repairs": [], "dialect": null}, {"type": "approval", "id": "call_1", "name": "pay", "arguments": {"amount": 3}, "reason": "an ask rule covers this tool", "preview": "", "every_time": false}]');
INSERT INTO public.ferrule_job_events VALUES ('job-waiting', 2, '[{"type": "waiting"}]');
INSERT INTO public.ferrule_job_events VALUES ('job-running', 1, '[{"type": "tool_call", "id": "call_1", "name": "ship", "arguments": {"item": "tea"}, "repairs": [], "dialect": null}]');
INSERT INTO public.ferrule_jobs VALUES ('job-waiting', 'job-waiting', '{"choice": {"agent": "", "model": "openai:chosen", "tools": null}, "session": "job-waiting", "prompt": "Pay 3.", "files": [], "address": "127.0.0.1:50337", "task_queue": "ferrule", "rules": {"mode": "auto", "ask": ["pay"], "deny": ["refund"]}}', 'waiting', 'cd8d8756-ff1a-43a5-a37a-88ccc60e0f13', 1, 1, 1, 2, 0, 0, 0, '2026-12-31 10:58:13.131588+00');
INSERT INTO public.ferrule_jobs VALUES ('job-running', 'job-running', '{"choice": {"agent": "", "model": "", "tools": null}, "session": "job-running", "prompt": "Ship it.", "files": [], "address": "127.0.0.1:50337", "task_queue": "ferrule", "rules": {"mode": "auto", "ask": ["pay"], "deny": ["refund"]}}', 'running', '93741b35-597c-43a6-ab29-36248490985a', 1, 1, 1, 1, 0, 0, 0, '2026-12-31 10:58:13.16716+00');
INSERT INTO public.ferrule_jobs VALUES ('job-queued', 'job-queued', '{"choice": {"agent": "", "model": "openai:chosen", "tools": ["price", "pay", "refund"]}, "session": "job-queued", "prompt": "Pay 4.", "files": [{"data": "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==", "media_type": "image/png", "name": "label.png"}], "address": "127.0.0.1:50337", "task_queue": "ferrule", "rules": {"mode": "auto", "ask": ["pay"], "deny": ["refund"]}}', 'queued', 'fc0bff41-7137-43c0-b911-08a140e8cfb8', 1, 0, 0, 0, 0, NULL, NULL, '2026-12-31 10:58:17.202812+00');
INSERT INTO public.ferrule_jobs VALUES ('ad112218980b46ec244ce05b', 'completion-d4fb01eb642b9bf47d7b6bfe', '{"choice": {"agent": "ferrule", "model": "", "tools": null}, "session": "completion-d4fb01eb642b9bf47d7b6bfe", "prompt": "The total?", "files": [], "terms": {"instructions": "Answer as a till.", "settings": {"temperature": 0.5, "max_tokens": 64, "stop": ["END"]}, "schema": {"type": "object", "properties": {"sum": {"type": "integer"}}, "required": ["sum"]}}, "address": "127.0.0.1:50337", "task_queue": "ferrule", "rules": {"mode": null, "ask": [], "deny": []}}', 'queued', '007ee826-652f-499d-b813-764c437e32d9', 1, 0, 0, 0, 0, NULL, NULL, '2026-12-31 10:58:23.466604+00');
INSERT INTO public.ferrule_jobs_format VALUES (1, '@80b3bf23');
INSERT INTO public.ferrule_leases VALUES ('interrupted', 7696068885668930276, 8045571938492414100, NULL, NULL, 3, '2026-12-31 10:57:57.021463+00');
INSERT INTO public.ferrule_leases VALUES ('job-running', 4481372366907716430, -6217527600087869768, '''93741b35-597c-43a6-ab29-36248490985a''', 1, 3, '2026-12-31 10:58:13.228168+00');
INSERT INTO public.ferrule_notes VALUES (1, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 4118830187, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py", "calculate"], "model": "openai:shop", "base_url": "http://127.0.0.1:37815/shop/v1", "instructions": "You serve \\u987e\\u5ba2.", "temperature": 0.0, "max_tokens": 256, "context_size": 32000, "reasoning_effort": "low", "tool_choice": "auto", "use_when": [["price", "a cost is asked for"]], "reasoning_prefilled": false, "stop": ["END"], "guided": false, "repair": false, "mode": "auto", "allow": ["wrap"], "ask": ["pay"], "deny": ["refund"], "limit": [["max_result_chars", 300], ["tool_timeout", 7.5]], "max_steps": 6, "schema": "receipt.json"}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (1, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (1, 'ueZ\300;\200\214\303\326*`P:\206\004\222@\301\027\261,\024\031''i\303\205\232c\225?#', 'ferrule:questions', 4249225908, '{"call_901ce291174f": {"question": {"agent": "", "parent": "", "id": "call_901ce291174f", "name": "pay", "arguments": {"amount": 5}, "reason": "an ask rule covers this tool", "preview": "", "every_time": false}, "answer": null}}');
INSERT INTO public.ferrule_notes VALUES (7, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 2329375248, '{"folder": "/tmp/ferrule-released/shop", "flags": {"agent": "lead.md", "team": ["clerk.md"], "model": "openai:shop", "ask": ["pay"]}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (7, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (10, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (7, 'ueZ\300;\200\214\303\326*`P:\206\004\222@\301\027\261,\024\031''i\303\205\232c\225?#', 'ferrule:questions', 2879866096, '{"call_1/call_1": {"question": {"agent": "clerk", "parent": "call_1", "id": "call_1/call_1", "name": "pay", "arguments": {"amount": 7}, "reason": "an ask rule covers this tool", "preview": "", "every_time": false}, "answer": null}}');
INSERT INTO public.ferrule_notes VALUES (13, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 3369525311, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:shop", "mode": "full"}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (13, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (16, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 692929302, '{"folder": "/tmp/ferrule-released/shop", "flags": {"agent": "lead.md", "team": ["clerk.md"], "model": "openai:shop", "mode": "read_only", "ask": ["price"], "deny": ["catalogue"]}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (16, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (18, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 655607486, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["calculate"], "model": "openai:shop", "dialect": "hermes", "prompt_template": "template.txt", "reasoning_prefilled": true}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (18, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (19, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 1961906343, '{"folder": "/tmp/ferrule-released/shop", "flags": {"model": "openai:shop", "base_url": "[hidden]"}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (19, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (20, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (20, 'R9\203X\342?\215j\031\346\322\337\305\265\2526\003\326\004\375\256\344p\321\206A\357\2504\364\377C', 'ferrule:tools', 1966413812, '["pick"]');
INSERT INTO public.ferrule_notes VALUES (20, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 2710591562, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:shop", "max_steps": 2}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (20, '\377^\364~\313<\326\221\357\247B\3731\302Rw^*4\333j~\335\333a\006m\362\215,h\266', 'ferrule:limits_renewed', 2226203566, '5');
INSERT INTO public.ferrule_notes VALUES (20, '\267\375\333\342\252\217\310\323\327\002\276\215}\201\274\213\214\200\277y<9\356\223\207m7\306\315O\210\263', 'state:basket', 2980939297, '["tea", "cup"]');
INSERT INTO public.ferrule_notes VALUES (31, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 2710591562, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:shop", "max_steps": 2}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (31, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (31, '\377^\364~\313<\326\221\357\247B\3731\302Rw^*4\333j~\335\333a\006m\362\215,h\266', 'ferrule:limits_renewed', 2226203566, '5');
INSERT INTO public.ferrule_notes VALUES (31, 'ueZ\300;\200\214\303\326*`P:\206\004\222@\301\027\261,\024\031''i\303\205\232c\225?#', 'ferrule:questions', 1555811112, '{"call_e3ddb8dfd125": {"question": {"agent": "", "parent": "", "id": "call_e3ddb8dfd125", "name": "wrap", "arguments": {"item": "cup"}, "reason": "this tool needs approval", "preview": "", "every_time": false}, "answer": null}}');
INSERT INTO public.ferrule_notes VALUES (41, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 4087400319, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["calculate"], "model": "diary", "instructions": "Keep a diary."}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"]}');
INSERT INTO public.ferrule_notes VALUES (41, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (41, '\322\2014v\317\202\223\206\312!\375Q}\206\233\316\331\357`\024\225\273\242\261S\357\326\017\021\015@\012', 'model:jarvis_platform', 4148133517, '{"version": 1, "count": 1, "digest": "01a52d23a06b81c7363926984cfa79ec6efc0ab2bee2ad2176aa7cacd67df0e9", "file": "WyJPbmUuIl0="}');
INSERT INTO public.ferrule_notes VALUES (43, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 4166950081, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:chosen", "ask": ["pay"], "only_tools": ["wrap", "pay"]}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"], "choice": {"agent": "", "model": "openai:chosen", "tools": ["wrap", "pay"]}}');
INSERT INTO public.ferrule_notes VALUES (43, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (43, '\031W\015\231nI\016\351%\267HxC\330\265\200\310!\252\342\330\347\266\273\257]\360Q\206\024\312.', 'ferrule:always', 1137565533, '[["wrap", "this tool needs approval"]]');
INSERT INTO public.ferrule_notes VALUES (43, 'ueZ\300;\200\214\303\326*`P:\206\004\222@\301\027\261,\024\031''i\303\205\232c\225?#', 'ferrule:questions', 3020328356, '{"call_fea6b5d5fc93": {"question": {"agent": "", "parent": "", "id": "call_fea6b5d5fc93", "name": "pay", "arguments": {"amount": 9}, "reason": "an ask rule covers this tool", "preview": "", "every_time": false}, "answer": null}}');
INSERT INTO public.ferrule_notes VALUES (52, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 3129394694, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:chosen", "instructions": "You work the till.", "deny": ["wrap", "refund"], "mode": "auto", "ask": ["pay"]}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"], "cluster": {"address": "127.0.0.1:50337", "task_queue": "ferrule", "mode": "auto", "ask": ["pay"], "deny": ["refund"]}, "choice": {"agent": "", "model": "openai:chosen", "tools": null}}');
INSERT INTO public.ferrule_notes VALUES (52, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_notes VALUES (52, 'ueZ\300;\200\214\303\326*`P:\206\004\222@\301\027\261,\024\031''i\303\205\232c\225?#', 'ferrule:questions', 2434645722, '{"call_1": {"question": {"agent": "", "parent": "", "id": "call_1", "name": "pay", "arguments": {"amount": 3}, "reason": "an ask rule covers this tool", "preview": "", "every_time": false}, "answer": null}}');
INSERT INTO public.ferrule_notes VALUES (55, '\221\254\305\037\317C\027w\3353\261\347va\010DNv\260\013\327\344\217\365\371oBhD\272G\026', 'ferrule:command', 1929048069, '{"folder": "/tmp/ferrule-released/shop", "flags": {"tools": ["counter.py"], "model": "openai:shop", "instructions": "You work the till.", "deny": ["wrap", "refund"], "mode": "auto", "ask": ["pay"]}, "servers": ["OLLAMA_HOST", "OPENAI_BASE_URL"], "cluster": {"address": "127.0.0.1:50337", "task_queue": "ferrule", "mode": "auto", "ask": ["pay"], "deny": ["refund"]}, "choice": {"agent": "", "model": "", "tools": null}}');
INSERT INTO public.ferrule_notes VALUES (55, 'A\211.=v\005B>5B\020v"\2227N\000h\262\323\311\212\373\331''\302\356\214,\017\240N', 'ferrule:workspace', 1488490322, '"/tmp/ferrule-released/shop"');
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (52, 'job-waiting', '8201588f3e2f', 2, 1798714693.055613, 1798714693.0709095, 'Pay 3.', 'openai:chosen', 2, false, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (1, 'waiting', '28b96c1f1327', 5, 1798714673.8942294, 1798714673.9335413, 'Buy this.', 'openai:shop', 4, false, 0, 0, 0, 2);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (55, 'job-running', 'e9bb4ea7667a', 3, 1798714693.2203615, 1798714693.2269492, 'Ship it.', 'openai:shop', 2, false, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (10, 'team''call_1''', '0068083badbd', 2, 1798714675.3959546, 1798714675.4088814, 'Pay 7.', 'openai:shop', 2, false, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (7, 'team', 'cf33e6ab71a2', 3, 1798714675.340845, 1798714675.4171903, 'Settle up.', 'openai:shop', 2, false, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (58, 'completion-d4fb01eb642b9bf47d7b6bfe', '4ad69e298d92', 2, 1798714703.4606915, 1798714703.4606915, 'Hello.', '', 2, true, 0, 0, 0, 0);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (13, 'interrupted', '018d7c6f455b', 3, 1798714676.9292452, 1798714677.0210679, 'Ship it.', 'openai:shop', 2, false, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (16, 'restricted', '717ec9ec880b', 2, 1798714678.277088, 1798714678.3863993, 'Only look.', 'openai:shop', 2, true, 10, 5, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (18, 'template', '238e15173264', 1, 1798714680.2380068, 1798714680.2380068, 'Any tea?', '', 1, false, 0, 0, 0, 0);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (19, 'hidden', 'cfd03bd2fc1e', 1, 1798714681.5842917, 1798714681.5842917, 'Hello.', '', 1, false, 0, 0, 0, 0);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (20, 'long', '650f934048bd', 10, 1798714682.5887861, 1798714685.7927709, 'Fill the basket.', 'openai:shop', 7, false, 20, 10, 0, 4);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (31, 'renewed', '87f77252b6b9', 8, 1798714686.8021414, 1798714687.6578145, 'Wrap the cheaper.', 'openai:shop', 6, false, 0, 0, 0, 3);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (41, 'platform', 'e7592862262e', 2, 1798714688.374414, 1798714688.4967475, 'One.', 'diary', 2, true, 0, 0, 0, 1);
INSERT INTO public.ferrule_sessions OVERRIDING SYSTEM VALUE VALUES (43, 'served', '78d407e687e8', 5, 1798714690.5196238, 1798714690.5775568, 'A present.', 'openai:chosen', 4, false, 0, 0, 0, 2);
SELECT pg_catalog.setval('public.ferrule_sessions_key_seq', 58, true);
ALTER TABLE ONLY public.ferrule_blobs
    ADD CONSTRAINT ferrule_blobs_pkey PRIMARY KEY (session, digest);
ALTER TABLE ONLY public.ferrule_entries
    ADD CONSTRAINT ferrule_entries_pkey PRIMARY KEY (session, place);
ALTER TABLE ONLY public.ferrule_fences
    ADD CONSTRAINT ferrule_fences_pkey PRIMARY KEY (name, holder);
ALTER TABLE ONLY public.ferrule_job_events
    ADD CONSTRAINT ferrule_job_events_pkey PRIMARY KEY (job, number);
ALTER TABLE ONLY public.ferrule_jobs
    ADD CONSTRAINT ferrule_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ferrule_leases
    ADD CONSTRAINT ferrule_leases_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.ferrule_notes
    ADD CONSTRAINT ferrule_notes_pkey PRIMARY KEY (session, digest);
ALTER TABLE ONLY public.ferrule_sessions
    ADD CONSTRAINT ferrule_sessions_name_key UNIQUE (name);
ALTER TABLE ONLY public.ferrule_sessions
    ADD CONSTRAINT ferrule_sessions_pkey PRIMARY KEY (key);
CREATE INDEX ferrule_jobs_ended ON public.ferrule_jobs USING btree (updated) WHERE (NOT (state = ANY (ARRAY['queued'::text, 'running'::text, 'waiting'::text])));
CREATE UNIQUE INDEX ferrule_jobs_live ON public.ferrule_jobs USING btree (session) WHERE (state = ANY (ARRAY['queued'::text, 'running'::text, 'waiting'::text]));
ALTER TABLE ONLY public.ferrule_blobs
    ADD CONSTRAINT ferrule_blobs_session_fkey FOREIGN KEY (session) REFERENCES public.ferrule_sessions(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.ferrule_entries
    ADD CONSTRAINT ferrule_entries_session_fkey FOREIGN KEY (session) REFERENCES public.ferrule_sessions(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.ferrule_job_events
    ADD CONSTRAINT ferrule_job_events_job_fkey FOREIGN KEY (job) REFERENCES public.ferrule_jobs(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.ferrule_notes
    ADD CONSTRAINT ferrule_notes_session_fkey FOREIGN KEY (session) REFERENCES public.ferrule_sessions(key) ON DELETE CASCADE;
