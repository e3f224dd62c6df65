-- A ledger as format 2 wrote it. Never edit or regenerate it.
PRAGMA journal_mode = WAL;
BEGIN TRANSACTION;
CREATE TABLE account_calibrations (
    account INTEGER,
    window TEXT,
    used REAL NOT NULL,
    resets_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    budget INTEGER NOT NULL,
    budget_ms INTEGER NOT NULL,
    peak INTEGER NOT NULL,
    peak_ms INTEGER NOT NULL,
    PRIMARY KEY (account, window)
) WITHOUT ROWID;
CREATE TABLE account_readings (
    account INTEGER,
    window TEXT,                     -- Also spend_limit, a gateway's.
    used REAL NOT NULL,
    resets_ms INTEGER,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (account, window)
) WITHOUT ROWID;
CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    login TEXT NOT NULL              -- A digest of Claude Code's login; empty if none was seen.
);
INSERT INTO "accounts" VALUES(0,'');
CREATE TABLE agent_sums (
    session TEXT, agent TEXT, cost INTEGER NOT NULL, output INTEGER NOT NULL,
    first_ms INTEGER NOT NULL,       -- None of the loop's charges is earlier.
    PRIMARY KEY (session, agent)
) WITHOUT ROWID;
INSERT INTO "agent_sums" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','',6620000,150,1798216752426);
INSERT INTO "agent_sums" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','',2864400,606,1798216445420);
INSERT INTO "agent_sums" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','a071c66524af20da2',30680,63,1798216446894);
INSERT INTO "agent_sums" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc',1676400,66,1798216446456);
INSERT INTO "agent_sums" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6','',11040000,1500,1798216734737);
INSERT INTO "agent_sums" VALUES('aaaaaaaa-0000-4000-8000-000000000001','',5266100,1340,1785751204000);
INSERT INTO "agent_sums" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057','',30140000,4050,1798216760225);
INSERT INTO "agent_sums" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','',10110000,1600,1798216739412);
CREATE TABLE agents (
    session TEXT, id TEXT, type TEXT NOT NULL, PRIMARY KEY (session, id)
) WITHOUT ROWID;
INSERT INTO "agents" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','a071c66524af20da2','general-purpose');
INSERT INTO "agents" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc','general-purpose');
CREATE TABLE bounds (
    id TEXT PRIMARY KEY,
    amount INTEGER NOT NULL,
    process TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE branches (
    session TEXT, agent TEXT, at_ms INTEGER, name TEXT NOT NULL,
    PRIMARY KEY (session, agent, at_ms)
) WITHOUT ROWID;
INSERT INTO "branches" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','',1798216752426,'');
INSERT INTO "branches" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','',1798216445120,'');
INSERT INTO "branches" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','a071c66524af20da2',1798216446894,'');
INSERT INTO "branches" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc',1798216446156,'');
INSERT INTO "branches" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6','',1798216734737,'');
INSERT INTO "branches" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057','',1798216760225,'');
INSERT INTO "branches" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','',1798216734737,'');
CREATE TABLE calibrations (
    window TEXT PRIMARY KEY,
    used REAL NOT NULL,
    resets_ms INTEGER NOT NULL,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL,
    budget INTEGER NOT NULL,         -- Weighted tokens; 0 until one is learnt.
    budget_ms INTEGER NOT NULL,
    peak INTEGER NOT NULL,           -- The largest budget that a recent figure implied.
    peak_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE calls (
    id TEXT PRIMARY KEY, session TEXT NOT NULL, agent TEXT NOT NULL, at_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE cause_files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    inode TEXT NOT NULL,
    offset INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    cursor TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-demo/aaaaaaaa-0000-4000-8000-000000000001.jsonl','2361586:1467:1798624256089483380:1798624256089483380','2361586',1467,2615393472,'{"open": {"": ["msg_010000000000000000000002", false, {"output": 2}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/777ab728-2337-48bd-ac0a-5a896dbd1831.jsonl','2361109:16745:1798624256060149800:1798624256060149800','2361109',16745,4121856054,'{"open": {"": ["msg_312a9f87064642d7aebf", false, {"output": 3}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164.jsonl','2361574:21074:1798624256080779879:1798624256080779879','2361574',21074,4128751663,'{"open": {"": ["msg_5b80e6c1c89c480bad94", false, {"output": 6}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-a071c66524af20da2.jsonl','2361579:10770:1798624256081095470:1798624256081095470','2361579',10770,117565072,'{"open": {"": ["msg_f825cb87e2c648cf9643", false, {"output": 8}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-ac36008b67d6ecbfc.jsonl','2361581:18063:1798624256081203271:1798624256081203271','2361581',18063,2734220197,'{"open": {"": ["msg_ef2745a915964ce688fe", false, {"output": 8}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/992d1204-6121-491e-9bbb-4f0f143857c6.jsonl','2361570:24782:1798624256070666045:1798624256070666045','2361570',24782,3953467608,'{"open": {"": ["msg_0259b9f9b1314a4ab3ec", false, {"output": 7}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/de9a0902-6ed3-4b80-a14b-e7058ea37057.jsonl','2361583:9614:1798624256085731074:1798624256085731074','2361583',9614,3832119115,'{"open": {"": ["msg_ea8516a29b8d448789ba", false, {"output": 3}]}, "calls": {}}');
INSERT INTO "cause_files" VALUES('/home/user/.claude/projects/-home-user-project/fad9d7b4-6fe1-4964-9a04-cd62deb928e4.jsonl','2361573:20664:1798624256070798071:1798624256070798071','2361573',20664,4062645319,'{"open": {"": ["msg_8bd2ac12710647ebaae3", false, {"output": 6}]}, "calls": {}}');
CREATE TABLE cause_sessions (session TEXT, path TEXT, PRIMARY KEY (session, path)) WITHOUT ROWID;
INSERT INTO "cause_sessions" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','/home/user/.claude/projects/-home-user-project/777ab728-2337-48bd-ac0a-5a896dbd1831.jsonl');
INSERT INTO "cause_sessions" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164.jsonl');
INSERT INTO "cause_sessions" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-a071c66524af20da2.jsonl');
INSERT INTO "cause_sessions" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-ac36008b67d6ecbfc.jsonl');
INSERT INTO "cause_sessions" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6','/home/user/.claude/projects/-home-user-project/992d1204-6121-491e-9bbb-4f0f143857c6.jsonl');
INSERT INTO "cause_sessions" VALUES('aaaaaaaa-0000-4000-8000-000000000001','/home/user/.claude/projects/-demo/aaaaaaaa-0000-4000-8000-000000000001.jsonl');
INSERT INTO "cause_sessions" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057','/home/user/.claude/projects/-home-user-project/de9a0902-6ed3-4b80-a14b-e7058ea37057.jsonl');
INSERT INTO "cause_sessions" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','/home/user/.claude/projects/-home-user-project/fad9d7b4-6fe1-4964-9a04-cd62deb928e4.jsonl');
CREATE TABLE cause_sizes (
    path TEXT NOT NULL, offset INTEGER NOT NULL, entries TEXT NOT NULL, UNIQUE (path, offset)
);
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-demo/aaaaaaaa-0000-4000-8000-000000000001.jsonl',0,'[["","msg_010000000000000000000001",false,{"prompts":2}],["","msg_010000000000000000000002",false,{"output":2}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/de9a0902-6ed3-4b80-a14b-e7058ea37057.jsonl',0,'[["","msg_ea8516a29b8d448789ba",false,{"prompts":2}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-ac36008b67d6ecbfc.jsonl',0,'[["","msg_470b3fed0b3d4940ac0e",false,{"prompts":12}],["","msg_7206a2beb0c848959442",false,{"output":47,"tool:Bash":38}],["","msg_ef2745a915964ce688fe",false,{"output":128,"subagents":5}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-a071c66524af20da2.jsonl',0,'[["","msg_0cd6eaeb0970409d9f0a",false,{"prompts":12}],["","msg_f825cb87e2c648cf9643",false,{"output":21,"tool:Bash":19}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164.jsonl',0,'[["","msg_772d8ab68b4f4dc4b3c9",false,{"prompts":2}],["","msg_15f7584ef1db479ab502",false,{"output":49,"tool:Bash":30}],["","msg_5b80e6c1c89c480bad94",false,{"output":110,"subagents":5}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/fad9d7b4-6fe1-4964-9a04-cd62deb928e4.jsonl',0,'[["","msg_7804e993deb64f128af3",false,{"prompts":2}],["","msg_0a542cdbe3884b5a8ef2",false,{"output":22,"tool:Bash":49}],["","msg_66867920e69047848ff7",false,{"output":5,"prompts":2}],["","msg_0259b9f9b1314a4ab3ec",false,{"output":5,"prompts":2}],["","msg_8bd2ac12710647ebaae3",false,{"output":7,"prompts":2}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/992d1204-6121-491e-9bbb-4f0f143857c6.jsonl',0,'[["","msg_7804e993deb64f128af3",false,{"prompts":2}],["","msg_0a542cdbe3884b5a8ef2",false,{"output":22,"tool:Bash":49}],["","msg_66867920e69047848ff7",false,{"output":5,"prompts":2}],["","msg_0259b9f9b1314a4ab3ec",false,{"output":5,"prompts":2}]]');
INSERT INTO "cause_sizes" VALUES('/home/user/.claude/projects/-home-user-project/777ab728-2337-48bd-ac0a-5a896dbd1831.jsonl',0,'[["","msg_85055f8f6b014ef2b765",false,{"prompts":2}],["","msg_fc6ac83ac8414a71a58c",false,{"output":29,"tool:ToolSearch":6000}],["","msg_312a9f87064642d7aebf",false,{"output":26,"tool:WebSearch":161}]]');
CREATE TABLE cause_splits (session TEXT PRIMARY KEY, stamp TEXT NOT NULL, split TEXT NOT NULL);
INSERT INTO "cause_splits" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','[1, 4121872799, 6620000, 4, 1798216752426, 1798216752784]','[{"input": 120000, "output": 300000, "cache_read": 0, "cache_write_5m": 0, "cache_write_1h": 0, "web_search": 0, "unitemised": 6200000}, {"other": 6200000, "output": 300029, "prefix": 119400, "prompts": 200, "tool:ToolSearch": 199, "tool:WebSearch": 172}, 100]');
INSERT INTO "cause_splits" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','[1, 6980586839, 4571480, 8, 1798216445420, 1798216447559]','[{"input": 136830, "output": 1347150, "cache_read": 244000, "cache_write_5m": 907500, "cache_write_1h": 1936000, "web_search": 0, "unitemised": 0}, {"rewrite": 1835050, "prefix": 1381687, "output": 1348861, "prompts": 5183, "tool:Bash": 666, "subagents": 33}, 2803]');
INSERT INTO "cause_splits" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6','[1, 3953492390, 11040000, 4, 1798216734737, 1798216738133]','[{"input": 6000000, "output": 3000000, "cache_read": 160000, "cache_write_5m": 600000, "cache_write_1h": 1280000, "web_search": 0, "unitemised": 0}, {"output": 3440000, "other": 3418800, "prefix": 2271144, "rewrite": 1368000, "tool:Bash": 298800, "prompts": 243256}, 10700]');
INSERT INTO "cause_splits" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057','[1, 3832128729, 30140000, 3, 1798216760225, 1798216760225]','[{"input": 20040000, "output": 10100000, "cache_read": 0, "cache_write_5m": 0, "cache_write_1h": 0, "web_search": 0, "unitemised": 0}, {"side_calls": 30000000, "output": 100000, "prefix": 39800, "prompts": 200}, 100]');
INSERT INTO "cause_splits" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','[1, 4062665983, 10110000, 1, 1798216739412, 1798216739412]','[{"input": 6400000, "output": 3200000, "cache_read": 40000, "cache_write_5m": 150000, "cache_write_1h": 320000, "web_search": 0, "unitemised": 0}, {"other": 5058000, "output": 3800000, "rewrite": 456000, "prefix": 453800, "prompts": 242600, "tool:Bash": 99600}, 18700]');
CREATE TABLE charges (
    key TEXT NOT NULL,
    part INTEGER NOT NULL,           -- 0 is the request; higher parts are its extra passes.
    kind TEXT NOT NULL,              -- request, unitemised or external
    session TEXT NOT NULL,
    agent TEXT NOT NULL,
    project TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    model TEXT NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write_5m INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL,
    searches INTEGER NOT NULL,
    fast INTEGER NOT NULL,
    us INTEGER NOT NULL,
    context INTEGER NOT NULL,
    final INTEGER NOT NULL,
    cost INTEGER NOT NULL,
    list_cost INTEGER NOT NULL,      -- What Claude Code's own total holds for this row.
    priced INTEGER NOT NULL,
    ticket TEXT,                     -- The relay's name for it; equal to key until its line is read.
    UNIQUE (key, part)
);
INSERT INTO "charges" VALUES('msg_85055f8f6b014ef2b765',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752426,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_fc6ac83ac8414a71a58c',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752594,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_312a9f87064642d7aebf',0,'request','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752784,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_772d8ab68b4f4dc4b3c9',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','','/home/user/project',1798216445420,'claude-opus-5-6',101,201,2000,300,400,0,0,0,2801,1,952400,952400,1,NULL);
INSERT INTO "charges" VALUES('msg_15f7584ef1db479ab502',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','','/home/user/project',1798216445774,'claude-opus-5-6',102,202,2000,300,400,0,0,0,2802,1,954800,954800,1,NULL);
INSERT INTO "charges" VALUES('msg_5b80e6c1c89c480bad94',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','','/home/user/project',1798216447559,'claude-opus-5-6',103,203,2000,300,400,0,0,0,2803,1,957200,957200,1,NULL);
INSERT INTO "charges" VALUES('msg_0cd6eaeb0970409d9f0a',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','a071c66524af20da2','/home/user/project',1798216446894,'claude-haiku-5-5',1,31,2000,300,400,0,0,0,2701,1,15310,15310,1,NULL);
INSERT INTO "charges" VALUES('msg_f825cb87e2c648cf9643',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','a071c66524af20da2','/home/user/project',1798216447010,'claude-haiku-5-5',2,32,2000,300,400,0,0,0,2702,1,15370,15370,1,NULL);
INSERT INTO "charges" VALUES('msg_470b3fed0b3d4940ac0e',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc','/home/user/project',1798216446456,'claude-opus-5-6',11,21,2000,300,400,0,0,0,2711,1,556400,556400,1,NULL);
INSERT INTO "charges" VALUES('msg_7206a2beb0c848959442',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc','/home/user/project',1798216446800,'claude-opus-5-6',12,22,2000,300,400,0,0,0,2712,1,558800,558800,1,NULL);
INSERT INTO "charges" VALUES('msg_ef2745a915964ce688fe',0,'request','8d6ac8b2-ce7e-47bb-a17e-68086ae86164','ac36008b67d6ecbfc','/home/user/project',1798216447142,'claude-opus-5-6',13,23,2000,300,400,0,0,0,2713,1,561200,561200,1,NULL);
INSERT INTO "charges" VALUES('msg_7804e993deb64f128af3',0,'request','992d1204-6121-491e-9bbb-4f0f143857c6','','/home/user/project',1798216734737,'claude-opus-5-6',1000,100,2000,300,400,0,0,0,3700,1,1110000,1110000,1,NULL);
INSERT INTO "charges" VALUES('msg_0a542cdbe3884b5a8ef2',0,'request','992d1204-6121-491e-9bbb-4f0f143857c6','','/home/user/project',1798216735240,'claude-opus-5-6',2000,200,2000,300,400,0,0,0,4700,1,1710000,1710000,1,NULL);
INSERT INTO "charges" VALUES('msg_66867920e69047848ff7',0,'request','992d1204-6121-491e-9bbb-4f0f143857c6','','/home/user/project',1798216736798,'claude-opus-5-6',4000,400,2000,300,400,0,0,0,6700,1,2910000,2910000,1,NULL);
INSERT INTO "charges" VALUES('msg_0259b9f9b1314a4ab3ec',0,'request','992d1204-6121-491e-9bbb-4f0f143857c6','','/home/user/project',1798216738133,'claude-opus-5-6',8000,800,2000,300,400,0,0,0,10700,1,5310000,5310000,1,NULL);
INSERT INTO "charges" VALUES('msg_010000000000000000000001',0,'request','aaaaaaaa-0000-4000-8000-000000000001','','/demo',1785751204000,'claude-sonnet-4-6',11,410,20000,3000,0,0,0,0,23011,1,2343300,2343300,1,NULL);
INSERT INTO "charges" VALUES('msg_010000000000000000000002',0,'request','aaaaaaaa-0000-4000-8000-000000000001','','/demo',1785751206000,'claude-example-9',7,930,23000,1200,0,0,0,0,24207,1,2922800,2922800,0,NULL);
INSERT INTO "charges" VALUES('msg_ea8516a29b8d448789ba',0,'request','de9a0902-6ed3-4b80-a14b-e7058ea37057','','/home/user/project',1798216760225,'claude-opus-5-6',100,50,0,0,0,0,0,0,100,1,140000,140000,1,NULL);
INSERT INTO "charges" VALUES('msg_ea8516a29b8d448789ba',1,'request','de9a0902-6ed3-4b80-a14b-e7058ea37057','','/home/user/project',1798216760225,'claude-fable-5-2',10000,1000,0,0,0,0,0,0,100,1,12000000,12000000,1,NULL);
INSERT INTO "charges" VALUES('msg_ea8516a29b8d448789ba',2,'request','de9a0902-6ed3-4b80-a14b-e7058ea37057','','/home/user/project',1798216760225,'claude-opus-5-6',30000,3000,0,0,0,0,0,0,100,1,18000000,0,1,NULL);
INSERT INTO "charges" VALUES('msg_8bd2ac12710647ebaae3',0,'request','fad9d7b4-6fe1-4964-9a04-cd62deb928e4','','/home/user/project',1798216739412,'claude-opus-5-6',16000,1600,2000,300,400,0,0,0,18700,1,10110000,10110000,1,NULL);
INSERT INTO "charges" VALUES('exit:777ab728-2337-48bd-ac0a-5a896dbd1831:6620000:1798216752784',0,'unitemised','777ab728-2337-48bd-ac0a-5a896dbd1831','','/home/user/project',1798216752784,'',0,0,0,0,0,0,0,0,0,1,6200000,0,1,NULL);
CREATE TABLE cli_totals (
    session TEXT, total INTEGER, at_ms INTEGER NOT NULL, live INTEGER NOT NULL,
    PRIMARY KEY (session, total)
) WITHOUT ROWID;
INSERT INTO "cli_totals" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831',6620000,1798216752784,0);
INSERT INTO "cli_totals" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164',4571480,1798216447559,0);
INSERT INTO "cli_totals" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',2820000,1798216735240,0);
INSERT INTO "cli_totals" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',5730000,1798216736798,0);
INSERT INTO "cli_totals" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',11040000,1798216738133,0);
INSERT INTO "cli_totals" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057',12140000,1798216760225,0);
INSERT INTO "cli_totals" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4',21150000,1798216739412,0);
CREATE TABLE context_items (
    project TEXT,
    kind TEXT,                       -- tool, deferred (a tool), skill, agent or memory
    owner TEXT,                      -- The MCP server, the plugin, or a memory file's scope.
    name TEXT,
    tokens INTEGER NOT NULL,
    last_ms INTEGER NOT NULL,
    PRIMARY KEY (project, kind, owner, name)
) WITHOUT ROWID;
CREATE TABLE context_readings (project TEXT PRIMARY KEY, at_ms INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE copies (session TEXT, key TEXT, PRIMARY KEY (session, key)) WITHOUT ROWID;
INSERT INTO "copies" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','msg_0259b9f9b1314a4ab3ec');
INSERT INTO "copies" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','msg_0a542cdbe3884b5a8ef2');
INSERT INTO "copies" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','msg_66867920e69047848ff7');
INSERT INTO "copies" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','msg_7804e993deb64f128af3');
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY,
    at_ms INTEGER NOT NULL,
    session TEXT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    key TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE files (
    path TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    inode TEXT NOT NULL,
    offset INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,
    cursor TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "files" VALUES('/home/user/.claude/projects/-demo/aaaaaaaa-0000-4000-8000-000000000001.jsonl','2361586:1467:1798624256089483380:1798624256089483380','2361586',1467,2615393472,'{"at_ms": 1785751206000}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/777ab728-2337-48bd-ac0a-5a896dbd1831.jsonl','2361109:16745:1798624256060149800:1798624256060149800','2361109',16745,4121856054,'{"at_ms": 1798216752784, "branch": ["777ab728-2337-48bd-ac0a-5a896dbd1831", "", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164.jsonl','2361574:21074:1798624256080779879:1798624256080779879','2361574',21074,4128751663,'{"at_ms": 1798216447559, "branch": ["8d6ac8b2-ce7e-47bb-a17e-68086ae86164", "", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-a071c66524af20da2.jsonl','2361579:10770:1798624256081095470:1798624256081095470','2361579',10770,117565072,'{"at_ms": 1798216447010, "branch": ["8d6ac8b2-ce7e-47bb-a17e-68086ae86164", "a071c66524af20da2", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/8d6ac8b2-ce7e-47bb-a17e-68086ae86164/subagents/agent-ac36008b67d6ecbfc.jsonl','2361581:18063:1798624256081203271:1798624256081203271','2361581',18063,2734220197,'{"at_ms": 1798216447142, "branch": ["8d6ac8b2-ce7e-47bb-a17e-68086ae86164", "ac36008b67d6ecbfc", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/992d1204-6121-491e-9bbb-4f0f143857c6.jsonl','2361570:24782:1798624256070666045:1798624256070666045','2361570',24782,3953467608,'{"at_ms": 1798216738133, "branch": ["992d1204-6121-491e-9bbb-4f0f143857c6", "", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/de9a0902-6ed3-4b80-a14b-e7058ea37057.jsonl','2361583:9614:1798624256085731074:1798624256085731074','2361583',9614,3832119115,'{"at_ms": 1798216760225, "branch": ["de9a0902-6ed3-4b80-a14b-e7058ea37057", "", "HEAD"]}');
INSERT INTO "files" VALUES('/home/user/.claude/projects/-home-user-project/fad9d7b4-6fe1-4964-9a04-cd62deb928e4.jsonl','2361573:20664:1798624256070798071:1798624256070798071','2361573',20664,4062645319,'{"at_ms": 1798216739412, "branch": ["fad9d7b4-6fe1-4964-9a04-cd62deb928e4", "", "HEAD"]}');
CREATE TABLE folders (
    path TEXT PRIMARY KEY,
    repository TEXT NOT NULL,
    unchecked INTEGER NOT NULL       -- A session has started there since the disk was looked at.
) WITHOUT ROWID;
INSERT INTO "folders" VALUES('/demo','/demo',0);
INSERT INTO "folders" VALUES('/home/user/project','/home/user/project',0);
CREATE TABLE grants (
    session TEXT, key TEXT, amount INTEGER NOT NULL, PRIMARY KEY (session, key)
) WITHOUT ROWID;
CREATE TABLE guards (
    session TEXT PRIMARY KEY,
    seen_ms INTEGER NOT NULL,
    process TEXT NOT NULL,           -- Claude Code's process id and start time.
    state TEXT NOT NULL
);
CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    session TEXT NOT NULL,
    project TEXT NOT NULL,
    amount INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "meta" VALUES('scanned_ms','1798624258304');
CREATE TABLE payers (
    session TEXT,
    since_ms INTEGER,
    until_ms INTEGER NOT NULL,
    account INTEGER NOT NULL,
    noted_ms INTEGER NOT NULL,
    PRIMARY KEY (session, since_ms)
) WITHOUT ROWID;
CREATE TABLE prompts (session TEXT, at_ms INTEGER, PRIMARY KEY (session, at_ms)) WITHOUT ROWID;
INSERT INTO "prompts" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831',1798216752248);
INSERT INTO "prompts" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164',1798216444746);
INSERT INTO "prompts" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',1798216734416);
INSERT INTO "prompts" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',1798216736631);
INSERT INTO "prompts" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6',1798216737992);
INSERT INTO "prompts" VALUES('aaaaaaaa-0000-4000-8000-000000000001',1785751202000);
INSERT INTO "prompts" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057',1798216760080);
INSERT INTO "prompts" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4',1798216734416);
INSERT INTO "prompts" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4',1798216736631);
INSERT INTO "prompts" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4',1798216737992);
INSERT INTO "prompts" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4',1798216739258);
CREATE TABLE readings (
    window TEXT PRIMARY KEY,
    used REAL NOT NULL,
    resets_ms INTEGER,
    at_ms INTEGER NOT NULL,
    source TEXT NOT NULL,
    model TEXT NOT NULL
) WITHOUT ROWID;
CREATE TABLE rises (
    account INTEGER,
    since_ms INTEGER NOT NULL,
    until_ms INTEGER,
    percent REAL NOT NULL,
    PRIMARY KEY (account, until_ms)
) WITHOUT ROWID;
CREATE TABLE runs (
    session TEXT, since_ms INTEGER, growth INTEGER NOT NULL, at_ms INTEGER NOT NULL,
    PRIMARY KEY (session, since_ms)
) WITHOUT ROWID;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL DEFAULT '',
    project_ms INTEGER,              -- The earliest line seen names the project.
    born_ms INTEGER,                 -- A request older than this is a copy.
    compacted_ms INTEGER NOT NULL DEFAULT 0,
    root TEXT,                       -- For a nested run, the session whose budget it spends.
    copied INTEGER NOT NULL DEFAULT 0  -- Whether another session may hold copies of its requests.
, unmetered_ms INTEGER NOT NULL DEFAULT 0) WITHOUT ROWID;
INSERT INTO "sessions" VALUES('777ab728-2337-48bd-ac0a-5a896dbd1831','/home/user/project',1798216752248,1798216752170,0,NULL,0,0);
INSERT INTO "sessions" VALUES('8d6ac8b2-ce7e-47bb-a17e-68086ae86164','/home/user/project',1798216444746,1798216444722,0,NULL,0,0);
INSERT INTO "sessions" VALUES('992d1204-6121-491e-9bbb-4f0f143857c6','/home/user/project',1798216734416,1798216734344,0,NULL,1,0);
INSERT INTO "sessions" VALUES('aaaaaaaa-0000-4000-8000-000000000001','/demo',1785751202000,1785751202000,0,NULL,0,0);
INSERT INTO "sessions" VALUES('de9a0902-6ed3-4b80-a14b-e7058ea37057','/home/user/project',1798216760080,1798216760030,0,NULL,0,0);
INSERT INTO "sessions" VALUES('fad9d7b4-6fe1-4964-9a04-cd62deb928e4','/home/user/project',1798216734416,1798216739179,0,NULL,0,0);
CREATE TABLE slot_sums (
    slot INTEGER, project TEXT, model TEXT,
    cost INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL,
    cache_write_1h INTEGER NOT NULL, -- Part of cache_write.
    requests INTEGER NOT NULL,
    PRIMARY KEY (slot, project, model)
) WITHOUT ROWID;
INSERT INTO "slot_sums" VALUES(1984168,'/demo','claude-example-9',2922800,7,930,23000,1200,0,1);
INSERT INTO "slot_sums" VALUES(1984168,'/demo','claude-sonnet-4-6',2343300,11,410,20000,3000,0,1);
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','',6200000,0,0,0,0,0,0);
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','claude-fable-5-2',12000000,10000,1000,0,0,0,0);
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','claude-haiku-5-5',30680,3,63,4000,1400,800,2);
INSERT INTO "slot_sums" VALUES(1998018,'/home/user/project','claude-opus-5-6',44250800,61742,6972,22000,7700,4400,15);
CREATE TABLE team_accounts (
    route TEXT NOT NULL,
    session TEXT NOT NULL,
    state TEXT NOT NULL,
    swept_ms INTEGER,                -- When the last of its spend was put in the outbox.
    PRIMARY KEY (route, session)
) WITHOUT ROWID;
CREATE TABLE team_outbox (
    route TEXT NOT NULL,
    key TEXT NOT NULL,               -- The idempotency key.
    session TEXT NOT NULL,
    kind TEXT NOT NULL,              -- See team/outbox.py.
    body TEXT NOT NULL,
    answer TEXT,
    due_ms INTEGER,                  -- When to start a courier for it; NULL while it needs none.
    UNIQUE (route, key)
);
CREATE TABLE uses (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, session TEXT NOT NULL, at_ms INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX guards_by_time ON guards (seen_ms);
CREATE INDEX guards_by_process ON guards (process);
CREATE INDEX sessions_by_root ON sessions (root) WHERE root IS NOT NULL;
CREATE INDEX charges_by_session ON charges (session, at_ms);
CREATE UNIQUE INDEX charges_by_ticket ON charges (ticket) WHERE ticket IS NOT NULL;
CREATE INDEX charges_awaiting_line ON charges (session, agent, at_ms) WHERE ticket = key;
CREATE INDEX charges_unitemised ON charges (session, at_ms) WHERE kind = 'unitemised';
CREATE INDEX charges_unpriced ON charges (model) WHERE priced = 0;
CREATE INDEX copies_by_key ON copies (key);
CREATE VIEW sum_changes AS SELECT
    0 AS sign, session, agent, project, model, at_ms, cost, input, output, cache_read,
    cache_write_5m, cache_write_1h, 0 AS requests
FROM charges;
CREATE TRIGGER move_sums INSTEAD OF INSERT ON sum_changes BEGIN
    INSERT INTO agent_sums VALUES (
        NEW.session, NEW.agent, NEW.sign * NEW.cost, NEW.sign * NEW.output, NEW.at_ms
    ) ON CONFLICT (session, agent) DO UPDATE SET
        cost = cost + excluded.cost,
        output = output + excluded.output,
        first_ms = min(first_ms, excluded.first_ms);
    INSERT INTO slot_sums VALUES (
        NEW.at_ms / 900000, NEW.project, NEW.model, NEW.sign * NEW.cost, NEW.sign * NEW.input,
        NEW.sign * NEW.output, NEW.sign * NEW.cache_read,
        NEW.sign * (NEW.cache_write_5m + NEW.cache_write_1h), NEW.sign * NEW.cache_write_1h,
        NEW.sign * NEW.requests
    ) ON CONFLICT (slot, project, model) DO UPDATE SET
        cost = cost + excluded.cost,
        input = input + excluded.input,
        output = output + excluded.output,
        cache_read = cache_read + excluded.cache_read,
        cache_write = cache_write + excluded.cache_write,
        cache_write_1h = cache_write_1h + excluded.cache_write_1h,
        requests = requests + excluded.requests;
END;
CREATE TRIGGER charge_removed AFTER DELETE ON charges BEGIN
    INSERT INTO sum_changes VALUES (
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.at_ms, OLD.cost,
        OLD.input, OLD.output, OLD.cache_read, OLD.cache_write_5m, OLD.cache_write_1h,
        OLD.kind = 'request' AND OLD.part = 0);
END;
CREATE TRIGGER charge_changed AFTER UPDATE ON charges BEGIN
    INSERT INTO sum_changes VALUES (
        -1, OLD.session, OLD.agent, OLD.project, OLD.model, OLD.at_ms, OLD.cost,
        OLD.input, OLD.output, OLD.cache_read, OLD.cache_write_5m, OLD.cache_write_1h,
        OLD.kind = 'request' AND OLD.part = 0
    ), (
        1, NEW.session, NEW.agent, NEW.project, NEW.model, NEW.at_ms, NEW.cost,
        NEW.input, NEW.output, NEW.cache_read, NEW.cache_write_5m, NEW.cache_write_1h,
        NEW.kind = 'request' AND NEW.part = 0);
END;
CREATE INDEX charges_large_writes ON charges (at_ms)
WHERE 4 * (cache_write_5m + cache_write_1h) > cache_read;
CREATE INDEX team_outbox_by_due ON team_outbox (route, due_ms);
CREATE TRIGGER hold_dropped AFTER DELETE ON holds BEGIN
    DELETE FROM bounds WHERE id = OLD.id;
END;
CREATE INDEX folders_by_repository ON folders (repository);
CREATE INDEX folders_unchecked ON folders (path) WHERE unchecked;
CREATE TRIGGER session_added AFTER INSERT ON sessions BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1)
    ON CONFLICT (path) DO UPDATE SET unchecked = 1;
END;
CREATE TRIGGER session_moved AFTER UPDATE OF project ON sessions BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1)
    ON CONFLICT (path) DO UPDATE SET unchecked = 1;
END;
CREATE TRIGGER slot_added AFTER INSERT ON slot_sums BEGIN
    INSERT INTO folders VALUES (NEW.project, NEW.project, 1) ON CONFLICT (path) DO NOTHING;
END;
COMMIT;
PRAGMA user_version = 1;
PRAGMA application_id = 2;
