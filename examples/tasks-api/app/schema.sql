create table if not exists users (
    id bigint generated always as identity primary key,
    name text not null,
    tz text not null
);

create table if not exists tasks (
    id bigint generated always as identity primary key,
    user_id bigint not null references users on delete cascade,
    title text not null
);

create table if not exists uploads (
    id uuid primary key default gen_random_uuid(),
    task_id bigint references tasks on delete set null,
    created_at timestamptz not null default now(),
    -- Set before the object is deleted. From then on the upload cannot be attached.
    doomed boolean not null default false
);

create table if not exists notifications (
    id bigint generated always as identity primary key,
    user_id bigint not null references users on delete cascade,
    body text not null,
    state text not null default 'pending' check (state in ('pending', 'sending', 'sent')),
    changed_at timestamptz not null default now()
);

create table if not exists digests (
    run_id text primary key,
    user_id bigint not null references users on delete cascade,
    slot timestamptz not null
);
